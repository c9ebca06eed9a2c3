"""Loads and stores. Every place that is read is first clamped into its buffer.

So a kernel cannot read out of bounds, whatever its rules compute or forget to require.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfpipe.kernels.expr import BOOL, I32, I64, U8, Type
from tfpipe.kernels.native.code import Code, Value, type_name
from tfpipe.kernels.program import LANES

_WORD = 4  # bytes


@dataclass(frozen=True)
class Region:
    pointer: str
    dtype: Type
    count: Value  # of its numbers


# Gives the last place in a region at which a run of so many numbers can begin, once it is known
# that there is one.
LastStart = Callable[[Region, int], Value]


class Memory:
    def __init__(self, code: Code, last_start: LastStart, checks_bounds: bool) -> None:
        self._code, self._last_start, self._checks_bounds = code, last_start, checks_bounds

    def _address(self, region: Region, place: Value, count: int) -> str:
        code = self._code
        wide = code.convert("zext", place, I64)
        if self._checks_bounds:
            end = code.convert("zext", region.count, I64)
            code.require(code.binary("icmp ule", code.binary("add", wide, count), end), "%trap")
        return code.emit(f"getelementptr {type_name(_stored(region))}, ptr {region.pointer}, {wide}")

    def _read(self, region: Region, place: Value, count: int) -> Value:
        dtype = _stored(region)
        address = self._address(region, place, count)
        return self._code.make(f"load {type_name(dtype, count)}, ptr {address}, align 1", dtype, count)

    def _start(self, region: Region, pixel: Value, width: int, run: int) -> Value:
        last = self._last_start(region, run)
        last = last if pixel.lanes == 1 else self._code.splat(last)
        return self._code.intrinsic("umin", self._code.binary("mul", pixel, width), last)

    def row(self, region: Region, first: Value, width: int, lanes: int) -> list[Value]:
        """Each channel of `lanes` pixels that follow each other."""
        code, count = self._code, width * lanes
        run = self._read(region, self._start(region, first, width, count), count)
        if width == 1:
            return self._unpacked(region, [run])
        if lanes == 1:
            return self._unpacked(region, [code.lane(run, c) for c in range(width)])
        channels = [code.shuffle(run, None, range(c, count, width)) for c in range(width)]
        return self._unpacked(region, channels)

    def gather(self, region: Region, pixels: Value, width: int) -> list[Value]:
        """Each channel of pixels that may be anywhere."""
        if region.dtype.itemsize == 1:
            return self._unpacked(region, self._gather_bytes(region, pixels, width))
        code, starts = self._code, self._start(region, pixels, width, width)
        each = [self._read(region, code.lane(starts, lane), width) for lane in range(LANES)]
        if width == 1:
            return [code.vector(each)]
        each = [code.shuffle(pixel, None, (min(c, width - 1) for c in range(4))) for pixel in each]
        return self._transposed(each)[:width]

    def _transposed(self, pixels: list[Value]) -> list[Value]:
        """Eight vectors of four become four of eight, with no shuffle across a vector's halves."""
        code = self._code
        a, b, c, d = (code.shuffle(pixels[i], pixels[i + 4], range(8)) for i in range(4))
        found = []
        for pair in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]):
            left, right = code.shuffle(a, b, pair), code.shuffle(c, d, pair)
            for order in ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]):
                found.append(code.shuffle(left, right, order))
        return found

    def _gather_bytes(self, region: Region, pixels: Value, width: int) -> list[Value]:
        """A word is read for each pixel. At the buffer's end it begins early, and is shifted."""
        code, starts = self._code, self._start(region, pixels, width, _WORD)
        addresses = (self._address(region, code.lane(starts, n), _WORD) for n in range(LANES))
        words = code.vector([code.make(f"load i32, ptr {at}, align 1", I32) for at in addresses])
        if width < _WORD:
            early = code.binary("sub", code.binary("mul", pixels, width), starts)
            words = code.binary("lshr", words, code.binary("and", code.binary("shl", early, 3), 31))
        return [code.convert("trunc", code.binary("lshr", words, 8 * c), U8) for c in range(width)]

    def _unpacked(self, region: Region, channels: list[Value]) -> list[Value]:
        if region.dtype != BOOL:
            return channels
        return [self._code.binary("icmp ne", channel, 0) for channel in channels]

    def write(self, region: Region, place: Value, channels: Sequence[Value]) -> None:
        """`place` comes from the loops alone, whose lengths are those of the region."""
        code, width, lanes = self._code, len(channels), channels[0].lanes
        if region.dtype == BOOL:
            channels = [code.convert("zext", channel, U8) for channel in channels]
        run, count = channels[0], width * lanes
        if lanes == 1 and width > 1:
            run = code.vector(channels)
        elif width > 1:
            spread = [code.shuffle(c, None, (n // width for n in range(count))) for c in channels]
            run = spread[0]
            for c in range(1, width):
                run = code.shuffle(run, spread[c], (n + count * (n % width == c) for n in range(count)))
        address = self._address(region, place, count)
        code.lines.append(f"store {run}, ptr {address}, align 1")


def _stored(region: Region) -> Type:
    return U8 if region.dtype == BOOL else region.dtype
