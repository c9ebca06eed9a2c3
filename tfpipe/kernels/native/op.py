"""Runs kernels inside a TensorFlow graph, with no new kind of op, so that the graph loads anywhere.

A call is a `Print` of a quint16 ticket, which prints nothing (`first_n=0`) and yields its ticket.
In this process, a kernel of higher priority is registered for that type, through TensorFlow's C
API. It finds the ticket's function, hands it the other inputs, and yields 1 if the work was done.
In any other process the answer is no, and the graph goes on to TensorFlow's own ops.
"""

import ctypes
import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.kernels.fields import Unsupported

ENTRY = "kernel"
# The words that describe each argument to a kernel.
DATA, TYPE, RANK, LENGTHS, WORDS = 0, 1, 2, 3, 10
_SLOTS, _TICKET_BYTES = 16_384, 8

# Pairs of a ticket and its function. The first with no ticket ends the table.
_table = np.zeros([_SLOTS + 1, 2], np.uint64)
_lock = threading.Lock()

_C_API = {
    "TF_NewStatus": "ptr ()",
    "TF_DeleteStatus": "void (ptr)",
    "TF_NumInputs": "i32 (ptr)",
    "TF_GetInput": "void (ptr, i32, ptr, ptr)",
    "TF_AllocateOutput": "ptr (ptr, i32, i32, ptr, i32, i64, ptr)",
    "TF_SetOutput": "void (ptr, i32, ptr, ptr)",
    "TF_OpKernelContext_Failure": "void (ptr, ptr)",
    "TF_TensorData": "ptr (ptr)",
    "TF_TensorByteSize": "i64 (ptr)",
    "TF_TensorType": "i32 (ptr)",
    "TF_NumDims": "i32 (ptr)",
    "TF_Dim": "i64 (ptr, i32)",
    "TF_DeleteTensor": "void (ptr)",
}

# A ticket is five quint16s: the answer, which is 0, and then the eight bytes of a digest.
DISPATCHER = (
    "".join(f"declare {kind.replace(' (', f' @{name}(')}\n" for name, kind in _C_API.items())
    + f"""
@tfpipe_table = external global i64
define void @{ENTRY}(ptr %unused, ptr %context) nounwind {{
start:
  %status = call ptr @TF_NewStatus()
  %inputs = call i32 @TF_NumInputs(ptr %context)
  %count = sub i32 %inputs, 1
  %arguments = alloca [{WORDS} x i64], i32 %inputs
  %slot = alloca ptr
  store ptr null, ptr %slot
  call void @TF_GetInput(ptr %context, i32 0, ptr %slot, ptr %status)
  %ticket = load ptr, ptr %slot
  %is_lost = icmp eq ptr %ticket, null
  br i1 %is_lost, label %fail, label %check
check:
  %size = call i64 @TF_TensorByteSize(ptr %ticket)
  %is_ticket = icmp eq i64 %size, {2 + _TICKET_BYTES}
  br i1 %is_ticket, label %read, label %no
read:
  %bytes = call ptr @TF_TensorData(ptr %ticket)
  %digest_at = getelementptr i8, ptr %bytes, i32 2
  %digest = load i64, ptr %digest_at, align 1
  br label %search
search:
  %entry = phi ptr [@tfpipe_table, %read], [%next_entry, %compare]
  %known = load atomic i64, ptr %entry acquire, align 8
  %is_end = icmp eq i64 %known, 0
  br i1 %is_end, label %no, label %compare
compare:
  %next_entry = getelementptr i64, ptr %entry, i32 2
  %is_found = icmp eq i64 %known, %digest
  br i1 %is_found, label %each, label %search
each:
  %place = phi i32 [0, %compare], [%input, %described]
  %input = add i32 %place, 1
  %is_input = icmp slt i32 %input, %inputs
  br i1 %is_input, label %get, label %run
get:
  store ptr null, ptr %slot
  call void @TF_GetInput(ptr %context, i32 %input, ptr %slot, ptr %status)
  %tensor = load ptr, ptr %slot
  %is_missing = icmp eq ptr %tensor, null
  br i1 %is_missing, label %no, label %describe
describe:
  %data = call ptr @TF_TensorData(ptr %tensor)
  %data_at = getelementptr [{WORDS} x i64], ptr %arguments, i32 %place, i32 {DATA}
  store ptr %data, ptr %data_at
  %type = call i32 @TF_TensorType(ptr %tensor)
  %wide_type = zext i32 %type to i64
  %type_at = getelementptr i64, ptr %data_at, i32 {TYPE}
  store i64 %wide_type, ptr %type_at
  %rank = call i32 @TF_NumDims(ptr %tensor)
  %wide_rank = zext i32 %rank to i64
  %rank_at = getelementptr i64, ptr %data_at, i32 {RANK}
  store i64 %wide_rank, ptr %rank_at
  %lengths = getelementptr i64, ptr %data_at, i32 {LENGTHS}
  br label %axes
axes:
  %axis = phi i32 [0, %describe], [%next_axis, %length]
  %is_axis = icmp slt i32 %axis, %rank
  %has_room = icmp slt i32 %axis, {WORDS - LENGTHS}
  %goes_on = and i1 %is_axis, %has_room
  br i1 %goes_on, label %length, label %described
length:
  %value = call i64 @TF_Dim(ptr %tensor, i32 %axis)
  %value_at = getelementptr i64, ptr %lengths, i32 %axis
  store i64 %value, ptr %value_at
  %next_axis = add i32 %axis, 1
  br label %axes
described:
  call void @TF_DeleteTensor(ptr %tensor)
  br label %each
run:
  %function_at = getelementptr i64, ptr %entry, i32 1
  %function = load ptr, ptr %function_at
  %answer = call i32 %function(ptr %arguments, i32 %count)
  %is_done = icmp ne i32 %answer, 0
  br i1 %is_done, label %answer_yes, label %no
answer_yes:
  store i64 {1 + _TICKET_BYTES // 2}, ptr %slot
  %yes = call ptr @TF_AllocateOutput(ptr %context, i32 0, i32 {tf.quint16.as_datatype_enum},
      ptr %slot, i32 1, i64 %size, ptr %status)
  %has_failed = icmp eq ptr %yes, null
  br i1 %has_failed, label %fail, label %fill
fill:
  %out = call ptr @TF_TensorData(ptr %yes)
  store i{8 * (2 + _TICKET_BYTES)} 1, ptr %out, align 1
  call void @TF_DeleteTensor(ptr %yes)
  br label %end
no:
  call void @TF_SetOutput(ptr %context, i32 0, ptr %ticket, ptr %status)
  br label %end
fail:
  call void @TF_OpKernelContext_Failure(ptr %context, ptr %status)
  br label %end
end:
  call void @TF_DeleteTensor(ptr %ticket)
  call void @TF_DeleteStatus(ptr %status)
  ret void
}}
"""
)


def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(tf.sysconfig.get_lib()) / "libtensorflow_framework.so.2"))


def symbols() -> dict[str, int]:
    """What the dispatcher is to be linked with."""
    library = _library()
    found = {name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in _C_API}
    return found | {"tfpipe_table": _table.ctypes.data}


def register(dispatcher: int) -> None:
    library, pointer = _library(), ctypes.c_void_p

    def call(name: str, *arguments: Any, result: Any = None) -> Any:
        function = library[name]
        function.restype = result
        return function(*arguments)

    status = pointer(call("TF_NewStatus", result=pointer))
    made = call(
        "TF_NewKernelBuilder", b"Print", b"CPU", None, pointer(dispatcher), None, result=pointer
    )
    builder = pointer(made)
    call("TF_KernelBuilder_TypeConstraint", builder, b"T", tf.quint16.as_datatype_enum, status)
    call("TF_KernelBuilder_Priority", builder, 1)
    call("TF_RegisterKernelBuilder", b"TfpipeKernel", builder, status)
    message = call("TF_Message", status, result=ctypes.c_char_p)
    call("TF_DeleteStatus", status)
    if message:
        raise Unsupported(f"TensorFlow refused it: {message.decode()}")


def ticket_of(source: str) -> bytes:
    return hashlib.sha256(source.encode()).digest()[:_TICKET_BYTES]


def provide(ticket: bytes, function: int) -> None:
    with _lock:
        slot = int(np.argmin(_table[:, 0]))
        if slot == _SLOTS:
            raise Unsupported(f"this process has {_SLOTS} kernels already")
        _table[slot, 1] = function  # first, since other threads are reading
        _table[slot, 0] = np.frombuffer(ticket, np.uint64)[0]


def call(ticket: bytes, arguments: Sequence[tf.Tensor]) -> tf.Tensor:
    """Whether the kernel ran. It writes into those arguments that are its results."""
    numbers = tf.constant(np.frombuffer(bytes(2) + ticket, np.uint16))
    given = tf.raw_ops.Bitcast(input=numbers, type=tf.quint16)
    answer = tf.raw_ops.Print(input=given, data=list(arguments), first_n=0)
    return tf.raw_ops.Bitcast(input=answer, type=tf.uint16)[0] > 0
