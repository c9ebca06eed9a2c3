"""Turns a kernel's source into code that the dispatcher can find, on a thread of its own."""

import functools
import hashlib
import platform
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from tfpipe.kernels.fields import Unsupported
from tfpipe.kernels.native import op, store

_lock = threading.Lock()
_jobs: dict[bytes, Future[str | None]] = {}


class _Llvm:
    def __init__(self) -> None:
        import llvmlite
        from llvmlite import binding

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features()
        if not features.get("avx2"):
            raise Unsupported("this CPU lacks AVX2")
        self._binding = binding
        self._versions = f"{llvmlite.__version__} {tf.__version__} {cpu} {features.flatten()}"
        target = binding.Target.from_default_triple()
        self._machine = functools.partial(
            target.create_target_machine, cpu, features.flatten(), jit=True
        )

    def load(self, source: str, symbols: dict[str, int] | None = None) -> tuple[int, str | None]:
        """The address of its function, and why it could not be kept on disk."""
        binding, remark = self._binding, None
        key = hashlib.sha256(f"{self._versions} {source}".encode()).hexdigest()
        if (code := store.read(key)) is None:
            module = binding.parse_assembly(source)
            module.verify()
            code = self._machine().emit_object(module)
            try:
                store.write(key, code)
            except OSError as error:
                remark = f"it is compiled anew in each run, since it cannot be kept: {error}"
        for name, address in (symbols or {}).items():
            binding.add_symbol(name, address)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), self._machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        address = engine.get_function_address(op.ENTRY)
        engine.detach()  # never freed, since TensorFlow's threads outlive Python's objects
        return address, remark


@functools.cache
def _started() -> Any:
    """The compiler, or else why there is none."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "kernels need Linux on x86-64"
    try:
        llvm = _Llvm()
        op.register(llvm.load(op.DISPATCHER, op.symbols())[0])
    except (Unsupported, ImportError, OSError, RuntimeError) as error:
        return str(error)
    return llvm


def why_none() -> str | None:
    """Why no kernel can run in this process."""
    return started if isinstance(started := _started(), str) else None


def compiling(source: str) -> Future[str | None]:
    """Its result is a remark for the user, if there is one."""
    _started()  # here, so that only one thread does
    if (ticket := op.ticket_of(source)) not in _jobs:
        thread = ThreadPoolExecutor(1, "tfpipe-compiler")
        _jobs[ticket] = thread.submit(_provide, ticket, source)
        thread.shutdown(wait=False)  # an idle one would hold up a job that joins its threads
    return _jobs[ticket]


def _provide(ticket: bytes, source: str) -> str | None:
    if isinstance(llvm := _started(), str):
        raise Unsupported(llvm)
    with _lock:  # one at a time, so that training keeps the other cores
        address, remark = llvm.load(source)
    op.provide(ticket, address)
    return None if remark is None else str(remark)
