"""Points Python's file functions at the scratch folder."""

import builtins
import errno
import functools
import gc
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Self

from tfpipe.launch.scratch import Scratch

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_READERS = ("stat", "access", "chdir", "statvfs", "getxattr", "listxattr")
_CHANGERS = ("chmod", "chown", "lchown", "utime", "truncate", "setxattr", "removexattr")
_MAKERS = ("mkdir", "mkfifo", "mknod")
_PATH_KEYWORDS = ("path", "file", "src")

# Takes the real function, the path as text, and the other arguments.
Handler = Callable[..., Any]


def redirect(scratch: Scratch) -> None:
    files = _Files(scratch)
    handlers: dict[Any, Handler] = {
        builtins.open: files.open,
        os.open: files.open_descriptor,
        os.lstat: files.read_link,
        os.readlink: files.read_link,
        os.listdir: files.list,
        os.scandir: files.scan,
        os.remove: files.remove,
        os.unlink: files.remove,
        os.rmdir: files.remove_folder,
        os.rename: files.rename,
        os.replace: files.rename,
        os.link: files.link,
        os.symlink: files.symlink,
        shutil.rmtree: files.remove_tree,
    }
    for names, handler in [(_READERS, files.read), (_CHANGERS + _MAKERS, files.change)]:
        handlers |= {getattr(os, name): handler for name in names if hasattr(os, name)}
    wrappers = {id(real): _Redirected(real, handler, scratch) for real, handler in handlers.items()}
    # Modules such as bz2 and tarfile took their own reference when they were imported.
    for name, module in list(sys.modules.items()):
        if name != "posix" and "importlib" not in name:
            for key, value in list(getattr(module, "__dict__", {}).items()):
                if id(value) in wrappers:
                    setattr(module, key, wrappers[id(value)])
    for function in gc.get_objects():  # and tempfile keeps its own as a default argument
        if type(function) is FunctionType and function.__defaults__:
            function.__defaults__ = tuple(wrappers.get(id(v), v) for v in function.__defaults__)
    for supported in (os.supports_follow_symlinks, os.supports_fd, os.supports_dir_fd):
        supported |= {wrappers[id(real)] for real in supported if id(real) in wrappers}
    sys.addaudithook(functools.partial(_refuse_other_writes, scratch))


def _refuse_other_writes(scratch: Scratch, event: str, args: tuple[Any, ...]) -> None:
    """For the ways of opening a file that are not redirected, such as io.FileIO."""
    if event != "open" or isinstance(args[0], int) or not args[2] & _WRITES:
        return
    if not scratch.may_write(path := os.fsdecode(args[0])):
        raise PermissionError(errno.EACCES, "tfpipe does not let the script write here", path)


class _Redirected:
    """Not a function, which would become a method when it is stored in a class."""

    def __init__(self, real: Any, handler: Handler, scratch: Scratch) -> None:
        functools.update_wrapper(self, real)
        self._real, self._handler, self._scratch = real, handler, scratch

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not args:
            named = [kwargs.pop(key) for key in _PATH_KEYWORDS if key in kwargs]
            args = tuple(named) or (".",)
        if self._scratch.is_inside or not isinstance(args[0], str | bytes | os.PathLike):
            return self._real(*args, **kwargs)
        return self._handler(self._real, *args, **kwargs)

    def __reduce__(self) -> Any:
        return self._real.__name__


def _text(path: Any, descriptor: int | None = None) -> str:
    folder = "" if descriptor is None else os.readlink(f"/proc/self/fd/{descriptor}")
    return os.path.join(folder, os.fsdecode(path))


class _Files:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def open(self, real: Any, path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if set(mode).isdisjoint("wax+"):
            return self.read(real, path, mode, *args, **kwargs)
        return real(self._scratch.to_write(_text(path), "w" not in mode), mode, *args, **kwargs)

    def open_descriptor(self, real: Any, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        if not flags & _WRITES:
            return self.read(real, path, flags, *args, **kwargs)
        keep = bool(flags & os.O_EXCL or not flags & os.O_TRUNC or not flags & os.O_CREAT)
        place = self._scratch.to_write(_text(path, kwargs.pop("dir_fd", None)), keep)
        return real(place, flags, *args, **kwargs)

    def read(self, real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        return self._read(real, path, kwargs.get("follow_symlinks", True), args, kwargs)

    def read_link(self, real: Any, path: Any, **kwargs: Any) -> Any:
        return self._read(real, path, False, (), kwargs)

    def _read(self, real: Any, path: Any, follow: bool, args: Any, kwargs: Any) -> Any:
        text = _text(path)
        place = text if kwargs.get("dir_fd") else self._scratch.to_read(text, follow)
        return real(path if place == text else place, *args, **kwargs)

    def change(self, real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        text = _text(path, kwargs.pop("dir_fd", None))
        return real(self._scratch.to_write(text), *args, **kwargs)

    def list(self, real: Any, path: Any) -> Any:
        if not self._scratch.is_changed(_text(path)):
            return real(path)
        names = self._scratch.names_in(_text(path))
        return [os.fsencode(name) for name in names] if isinstance(path, bytes) else names

    def scan(self, real: Any, path: Any) -> Any:
        if not self._scratch.is_changed(_text(path)):
            return real(path)
        return _Entries(_Entry(os.fspath(path), name) for name in os.listdir(path))

    def remove(self, real: Any, path: Any, *, dir_fd: int | None = None) -> None:
        self._scratch.remove(_text(path, dir_fd), folder=False)

    def remove_folder(self, real: Any, path: Any, *, dir_fd: int | None = None) -> None:
        if self._scratch.names_in(text := _text(path, dir_fd)):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
        self._scratch.remove(text, folder=True)

    def remove_tree(
        self, real: Any, path: Any, ignore_errors: bool = False, onerror: Any = None, **kwargs: Any
    ) -> None:
        try:
            self._scratch.remove(_text(path, kwargs.get("dir_fd")), folder=True)
        except OSError:
            if not (ignore_errors or onerror or kwargs.get("onexc")):
                raise

    def rename(self, real: Any, src: Any, dst: Any, **folders: int | None) -> None:
        old, new = _text(src, folders.get("src_dir_fd")), _text(dst, folders.get("dst_dir_fd"))
        self._scratch.rename(old, new)

    def link(self, real: Any, src: Any, dst: Any, **kwargs: Any) -> None:
        old, new = _text(src, kwargs.get("src_dir_fd")), _text(dst, kwargs.get("dst_dir_fd"))
        real(self._scratch.to_write(old), self._scratch.to_write(new, follow=False))

    def symlink(self, real: Any, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        real(src, self._scratch.to_write(_text(dst, kwargs.get("dir_fd")), follow=False))


class _Entry:
    """As os.DirEntry, which cannot be made from Python."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino


class _Entries:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def close(self) -> None:
        pass
