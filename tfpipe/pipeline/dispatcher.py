"""Asks a tf.data service whether it is there. TensorFlow itself would wait for it in silence."""

import re
import time
from dataclasses import dataclass

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

_ANSWER_S = 3
_ADDRESS = re.compile(r"(?:grpc://)?([^/\s]+:\d{1,5})/?", re.IGNORECASE)


@dataclass(frozen=True)
class Service:
    address: str
    workers: list[str]
    silent_workers: list[str]

    @property
    def warning(self) -> str | None:
        if not self.workers:
            return f"the dispatcher at {self.address} has no worker yet; the job will wait for one"
        if self.silent_workers:
            return f"these workers do not answer: {', '.join(self.silent_workers)}"
        return None


def contact(service: str) -> Service:
    if not (found := isinstance(service, str) and _ADDRESS.fullmatch(service)):
        raise ValueError(f'service={service!r} is not an address such as "grpc://host:5050"')
    with grpc.insecure_channel(address := found[1]) as channel:
        ask = channel.unary_unary("/tensorflow.data.DispatcherService/GetWorkers")
        try:
            answer = ask(b"", timeout=_ANSWER_S, wait_for_ready=True)
        except grpc.RpcError as error:
            raise ConnectionError(
                f"service={service!r}: no tf.data dispatcher answered there within {_ANSWER_S} s "
                f"({error.code().name}). Start one, or leave `service` out."
            ) from None
    workers = [_first_fields(worker)[0].decode() for worker in _first_fields(answer)]
    return Service(address, workers, _silent(workers))


def _first_fields(message: bytes) -> list[bytes]:
    """TensorFlow ships no Python classes for these messages."""
    fields = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == 1]


def _silent(workers: list[str]) -> list[str]:
    """A dispatcher never forgets a worker."""
    channels = {worker: grpc.insecure_channel(worker) for worker in workers}
    ready = {worker: grpc.channel_ready_future(channel) for worker, channel in channels.items()}
    deadline, silent = time.monotonic() + _ANSWER_S, []
    for worker, future in ready.items():
        try:
            future.result(max(0.01, deadline - time.monotonic()))
        except grpc.FutureTimeoutError:
            future.cancel()
            silent.append(worker)
    return silent
