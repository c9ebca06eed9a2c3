"""The files as the script believes them to be: the real ones, with its changes laid over them.

A changed file is kept under a scratch folder, at its own absolute path. A deleted one is only
remembered as gone.
"""

import errno
import fnmatch
import functools
import glob
import itertools
import os
import shutil
import stat
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_MOST_LINKS = 40
_SMALL_BYTES = 65_536


def _on_real_files(
    method: Callable[Concatenate["Scratch", _Arguments], _Result],
) -> Callable[Concatenate["Scratch", _Arguments], _Result]:
    """While `method` runs, the redirected functions of `os` see the real files."""

    @functools.wraps(method)
    def unredirected(
        self: "Scratch", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        before, self._thread.is_inside = self.is_inside, True
        try:
            return method(self, *args, **kwargs)
        finally:
            self._thread.is_inside = before

    return unredirected


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Scratch:
    def __init__(self, folder: str, shared: str) -> None:
        """The script may write under `folder` directly. `shared` outlasts this run."""
        self._folder, self._shared = folder, shared
        self._versions: dict[str, list[int]] = {}  # the times at which a shared file was changed
        self._root = os.path.join(folder, "files")
        self._gone: set[str] = set()
        self._written_names: set[str] = set()
        self._has_changes = False
        self._plain_folders: dict[str, str | None] = {}  # see `_is_untouched`
        self._thread = threading.local()

    def __getstate__(self) -> dict[str, object]:
        """For a worker process, which sees the changes made so far."""
        return {name: value for name, value in vars(self).items() if name != "_thread"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _thread=threading.local())

    @property
    def has_changes(self) -> bool:
        return self._has_changes

    @property
    def is_inside(self) -> bool:
        return getattr(self._thread, "is_inside", False)

    @_on_real_files
    def may_write(self, path: str) -> bool:
        full = os.path.realpath(path)
        return self._is_free(full) or full.startswith(self._shared + "/")

    @_on_real_files
    def to_read(self, path: str, follow: bool = True) -> str:
        """Where `path` is to be read. That is `path` itself unless the script has changed it."""
        if not self._has_changes or not path or self._is_untouched(path):
            return path
        full = self._resolve(path, follow)
        copy = self._root + full
        if self._is_free(full):
            return path
        if self._is_gone(full):
            return copy
        if os.path.lexists(copy) and not os.path.isdir(full):
            return copy
        return path if os.path.lexists(path) or not os.path.lexists(full) else full

    @_on_real_files
    def to_write(self, path: str, keep: bool = True, follow: bool = True) -> str:
        """Where `path` is to be written. With `keep`, its content is copied there first."""
        if not path:
            return path
        full = self._resolve(path, follow)
        if self._is_free(full):
            return full
        copy = self._root + full
        if os.path.isdir(self.to_read(os.path.dirname(full))):
            self._has_changes = True
            self._written_names.add(os.path.basename(full))
            os.makedirs(os.path.dirname(copy), exist_ok=True)
        if os.path.lexists(full) and not self._is_gone(full) and not os.path.lexists(copy):
            if os.path.isdir(full):
                os.makedirs(copy, exist_ok=True)
            elif keep:
                shutil.copy2(full, copy, follow_symlinks=False)
        return copy

    @_on_real_files
    def is_changed(self, folder: str) -> bool:
        """Whether a listing of `folder` may differ from the real one."""
        if not self._has_changes or self._is_free(full := self._resolve(folder)):
            return False
        return os.path.lexists(self._root + full) or self.to_read(folder) != folder

    @_on_real_files
    def names_in(self, folder: str) -> list[str]:
        names = os.listdir(self.to_read(folder))
        if not self.is_changed(folder):
            return names
        full = self._resolve(folder)
        added = os.listdir(self._root + full) if os.path.isdir(self._root + full) else []
        kept = [name for name in names if os.path.join(full, name) not in self._gone]
        return list(dict.fromkeys(kept + sorted(added)))

    @_on_real_files
    def make_folders(self, path: str) -> None:
        full = self._resolve(path)
        if not os.path.isdir(self.to_read(full)):
            self.make_folders(os.path.dirname(full))
            os.makedirs(self.to_write(full), exist_ok=True)

    @_on_real_files
    def remove(self, path: str, folder: bool | None = None) -> None:
        """Removes a file or a whole tree. `folder` says which it must be, if it matters."""
        found = self.to_read(path, follow=False)
        if not os.path.lexists(found):
            raise _error(errno.ENOENT, path)
        if folder not in (None, os.path.isdir(found) and not os.path.islink(found)):
            raise _error(errno.ENOTDIR if folder else errno.EISDIR, path)
        full = self._resolve(path, follow=False)
        if _is_device(full):
            raise _error(errno.EPERM, path)
        copy = self.to_write(path, keep=False, follow=False)
        if os.path.isdir(copy) and not os.path.islink(copy):
            shutil.rmtree(copy)
        elif os.path.lexists(copy):
            os.remove(copy)
        if copy != full:
            self._gone.add(full)
            self._plain_folders = {}

    @_on_real_files
    def rename(self, old: str, new: str) -> None:
        if not os.path.lexists(self.to_read(old, follow=False)):
            raise _error(errno.ENOENT, old)
        if os.path.isdir(self.to_read(new, follow=False)) and self.names_in(new):
            raise _error(errno.ENOTEMPTY, new)
        os.replace(self._copy_tree(old), self.to_write(new, keep=False, follow=False))
        self._gone |= {self._resolve(path, follow=False) for path in (old, new)}
        self._plain_folders = {}

    @_on_real_files
    def matching(self, pattern: str) -> list[str]:
        folder, name = os.path.split(pattern)
        if not glob.has_magic(pattern):
            return [pattern] if os.path.lexists(self.to_read(pattern)) else []
        found = []
        for parent in self.matching(folder) if glob.has_magic(folder) else [folder]:
            if os.path.isdir(self.to_read(parent or ".")):
                names = sorted(self.names_in(parent or "."))
                found += [os.path.join(parent, n) for n in fnmatch.filter(names, name)]
        return found

    @_on_real_files
    def for_native_code(self, path: str) -> str:
        """As `to_read`, for a reader that may also be given a pattern."""
        if not self._has_changes:
            return path
        if not glob.has_magic(path):
            return self._as_in_first_run(self.to_read(path))
        places = {m: self._as_in_first_run(self.to_read(m)) for m in self.matching(path)}
        if all(match == place for match, place in places.items()):
            return path
        # The matches may be partly real and partly not, so links to them are gathered.
        links = next(filter(_is_new, (f"{self._folder}/links{n}" for n in itertools.count())))
        for match, place in places.items():
            link = links + os.path.abspath(match)
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(os.path.abspath(place), link)
        return links + os.path.abspath(path)

    @_on_real_files
    def mirror(self, folder: str) -> str:
        """A stand-in for `folder`, for native code that adds files and may replace small ones."""
        mirror = f"{self._folder}/mirrors{self._resolve(folder)}"
        os.makedirs(mirror, exist_ok=True)
        for name in self.names_in(folder) if os.path.isdir(self.to_read(folder)) else ():
            path, twin = os.path.join(folder, name), os.path.join(mirror, name)
            if os.path.isdir(place := self.to_read(path)):
                self.mirror(path)
            elif os.path.isfile(place) and _is_new(twin):
                is_small = os.path.getsize(place) < _SMALL_BYTES
                (shutil.copyfile if is_small else os.symlink)(os.path.abspath(place), twin)
        return mirror

    def has_new(self, path: str) -> bool:
        """Whether the script wrote `path`. It is quick, since a list of files may be long."""
        is_known = path.rstrip("/").rpartition("/")[2] in self._written_names
        return (is_known or path.startswith(self._folder + "/")) and self._has_copy(path)

    @_on_real_files
    def _has_copy(self, path: str) -> bool:
        if path.startswith(self._folder + "/"):
            return os.path.lexists(path)
        return "\0" not in path and os.path.lexists(self._root + self._resolve(path))

    def _is_untouched(self, path: str) -> bool:
        """A quick yes for the usual read, since resolving each path would slow a data loader."""
        folder, _, name = (path if path[0] == "/" else f"{os.getcwd()}/{path}").rpartition("/")
        known = self._plain_folders  # another thread may drop it
        if folder not in known:
            full = self._resolve(folder or "/")
            is_plain = full == os.path.realpath(folder or "/") and not self._is_gone(full)
            known[folder] = full.rstrip("/") if is_plain else None
        if known[folder] is None or name in ("", ".", ".."):
            return False
        full = f"{known[folder]}/{name}"
        try:
            is_link = stat.S_ISLNK(os.lstat(path).st_mode)
        except OSError:
            return False
        return not is_link and full not in self._gone and _is_new(self._root + full)

    def _as_in_first_run(self, place: str) -> str:
        """Gives every run the same data: even a protobuf's bytes differ between processes."""
        if not os.path.realpath(place).startswith(self._folder + "/") or not os.path.isfile(place):
            return place
        times = self._versions.setdefault(place, [])
        if os.stat(place).st_mtime_ns not in times:
            first = f"{self._shared}/{len(times)}{os.path.abspath(place)}"
            os.makedirs(os.path.dirname(first), exist_ok=True)
            shutil.copyfile(*((first, place) if os.path.exists(first) else (place, first)))
            times.append(os.stat(place).st_mtime_ns)
        return place

    def _copy_tree(self, path: str) -> str:
        copy = self.to_write(path, follow=False)
        if os.path.isdir(copy) and not os.path.islink(copy):
            for name in self.names_in(path):
                self._copy_tree(os.path.join(path, name))
        return copy

    def _resolve(self, path: str, follow: bool = True) -> str:
        """The real absolute path, through real links and through those that the script made."""
        folder, name = os.path.split(path.rstrip("/") or "/")
        if not follow and name not in ("", ".", ".."):
            return os.path.join(self._resolve(folder or "."), name)
        for _ in range(_MOST_LINKS):
            full = self._unrooted(os.path.realpath(path))
            path = self._unrooted(os.path.realpath(self._root + full))
            if path == full:
                return full
        raise _error(errno.ELOOP, path)

    def _unrooted(self, path: str) -> str:
        is_copy = (path + "/").startswith(self._root + "/")
        return (path.removeprefix(self._root) or "/") if is_copy else path

    def _is_free(self, full: str) -> bool:
        return _is_device(full) or (full + "/").startswith(self._folder + "/")

    def _is_gone(self, full: str) -> bool:
        while self._gone and full != "/":
            if full in self._gone:
                return True
            full = os.path.dirname(full)
        return False


def _is_new(path: str) -> bool:
    return not os.path.lexists(path)


def _is_device(full: str) -> bool:
    return full.startswith(_NOT_FILES) and not full.startswith("/dev/shm/")  # a place for data
