"""How fast the user's own files can be read: in sequence, and as many small files."""

import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from tfpipe.bench.files import File
from tfpipe.bench.outcome import Note, Progress, Unmeasurable
from tfpipe.hardware import uncached

_BLOCK_BYTES = 8 * 2**20
_PIECE_BYTES = 2 * uncached.ALIGNMENT  # about the size of a JPEG in a training set
_MOST_PIECES = 100_000
_THREADS = 16
_SEQUENCE_S, _SCATTERED_S = 3, 1.5
_SHORTEST_RELIABLE_S = 0.05


@dataclass(frozen=True)
class Reads:
    threads: int
    reads: int  # each opens a file
    size_bytes: int
    seconds: float
    mb_per_s: float
    reads_per_s: float


@dataclass(frozen=True)
class Disk:
    path: str
    files: int
    sequential: Reads
    small_files: list[Reads]  # with one thread, and with many
    notes: list[Note]


@dataclass(frozen=True)
class _Piece:
    path: str
    offset: int
    size: int


def measure(root: Path, files: Sequence[File], progress: Progress) -> Disk:
    from_disk_before = _bytes_from_disk()
    progress(f"Reading {root} in sequence")
    large_first = sorted(files, key=lambda file: file.size < _BLOCK_BYTES)
    sequential = _timed([_Piece(f.path, 0, f.size) for f in large_first], 1, _SEQUENCE_S)

    progress(f"Reading {root} as small files")
    pieces = _scattered(files)
    # Each pass reads other pieces where it can, since disks and servers have caches too.
    one = _timed(pieces, 1, _SCATTERED_S)
    many = _timed(pieces[::-1], _THREADS, _SCATTERED_S)

    notes = []
    if any(file.size > _BLOCK_BYTES for file in files):
        text = f"Pieces of {_PIECE_BYTES // 1024} KiB, at random places, stand in for small files."
        notes.append(Note("pieces", f"{text} A real one also costs a look-up of its name."))
    total = sequential.size_bytes + one.size_bytes + many.size_bytes
    if _bytes_from_disk() - from_disk_before < total / 2:
        text = "The system did not count these reads as disk reads; they may have come from memory."
        notes.append(Note("maybe-cached", text))
    if sequential.seconds < _SHORTEST_RELIABLE_S:
        notes.append(Note("little-data", "There is too little data here for a steady figure."))
    return Disk(str(root), len(files), sequential, [one, many], notes)


def _bytes_from_disk() -> int:
    if not psutil.LINUX:  # elsewhere the count includes what the cache served
        return 0
    try:
        return int(psutil.Process().io_counters().read_bytes)
    except (AttributeError, psutil.Error):  # a kernel without I/O accounting
        return 0


def _scattered(files: Sequence[File]) -> list[_Piece]:
    """Small files whole and large ones in pieces, in random order."""
    chance = random.Random(0)
    pieces = [_Piece(file.path, 0, file.size) for file in files if file.size <= _BLOCK_BYTES]
    large = [file for file in files if file.size > _BLOCK_BYTES]
    for file in large:
        offsets = range(0, file.size - _PIECE_BYTES, _PIECE_BYTES)
        chosen = chance.sample(offsets, min(len(offsets), _MOST_PIECES // len(large)))
        pieces += (_Piece(file.path, offset, _PIECE_BYTES) for offset in chosen)
    chance.shuffle(pieces)
    return pieces


def _timed(pieces: list[_Piece], threads: int, budget_s: float) -> Reads:
    largest = -(-max(piece.size for piece in pieces) // uncached.ALIGNMENT) * uncached.ALIGNMENT
    buffers = [uncached.buffer(min(largest, _BLOCK_BYTES)) for _ in range(threads)]
    shared = iter(pieces)
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        done = list(pool.map(lambda buffer: _read(shared, buffer, start + budget_s), buffers))
    seconds = time.perf_counter() - start
    reads, size = map(sum, zip(*done, strict=True))
    return Reads(threads, reads, size, seconds, size / seconds / 1e6, reads / seconds)


def _read(pieces: Iterator[_Piece], buffer: memoryview, deadline: float) -> tuple[int, int]:
    """Returns how many pieces it began, and how many bytes it read."""
    reads = total = 0
    for piece in pieces:
        left = piece.size
        try:
            with uncached.opened(piece.path) as stream:
                stream.seek(piece.offset)
                while left > 0:
                    wanted = buffer[: -(-left // uncached.ALIGNMENT) * uncached.ALIGNMENT]
                    left -= (got := stream.readinto(wanted) or 0)
                    if got < len(wanted) or time.perf_counter() > deadline:
                        break
        except OSError as error:
            raise Unmeasurable(str(error.strerror), piece.path) from None
        reads, total = reads + 1, total + piece.size - left
        if time.perf_counter() > deadline:
            break
    return reads, total
