"""Loads and stores, of pixels whose channels lie side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfpipe.kernels.accesses import LANES
from tfpipe.kernels.expr import BOOL, I64, U8, Type
from tfpipe.kernels.native.code import Code, Value, type_name


@dataclass(frozen=True)
class Region:
    pointer: str
    dtype: Type
    count: Value  # of its numbers


class Memory:
    def __init__(self, code: Code, checks_bounds: bool) -> None:
        self._code, self._checks_bounds = code, checks_bounds

    def _address(self, region: Region, places: Sequence[Value], size: int) -> str:
        """Of `size` bytes, at the sum of `places`."""
        code, address = self._code, region.pointer
        for place in places:
            wide = code.convert("zext", place, I64)
            address = code.emit(
                f"getelementptr {type_name(_stored(region))}, ptr {address}, {wide}"
            )
        if self._checks_bounds:
            wide = code.convert("zext", region.count, I64)
            end = code.emit(
                f"getelementptr {type_name(_stored(region))}, ptr {region.pointer}, {wide}"
            )
            last = code.emit(f"getelementptr i8, ptr {address}, i64 {size}")
            code.require(code.make(f"icmp ule ptr {last}, {end}", BOOL), "%trap")
        return address

    def _read(self, region: Region, places: Sequence[Value], dtype: Type, count: int) -> Value:
        address = self._address(region, places, count * dtype.itemsize)
        return self._code.make(
            f"load {type_name(dtype, count)}, ptr {address}, align 1", dtype, count
        )

    def run(self, region: Region, place: Value, width: int, lanes: int) -> list[Value]:
        """Each channel of `lanes` pixels that follow each other."""
        code, count = self._code, width * lanes
        numbers = self._read(region, [place], _stored(region), count)
        if width == 1:
            return [numbers]
        if lanes == 1:
            return [code.lane(numbers, channel) for channel in range(width)]
        return [code.shuffle(numbers, None, range(c, count, width)) for c in range(width)]

    def gather(
        self, region: Region, start: Value, offsets: Value, dtype: Type, width: int
    ) -> list[Value]:
        """One number from each place, or four."""
        places = ([start, self._code.lane(offsets, lane)] for lane in range(LANES))
        each = [self._read(region, place, dtype, width) for place in places]
        return [self._code.vector(each)] if width == 1 else self._transposed(each)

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
                run = code.shuffle(
                    run, spread[c], (n + count * (n % width == c) for n in range(count))
                )
        address = self._address(region, [place], count * region.dtype.itemsize)
        code.lines.append(f"store {run}, ptr {address}, align 1")


def _stored(region: Region) -> Type:
    return U8 if region.dtype == BOOL else region.dtype
