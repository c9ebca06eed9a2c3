"""Gives each call random numbers of its own, whichever worker makes it.

A generator's seed for an epoch comes from its own state in the trainer. So a run repeats if the
generators that it draws from were seeded, whether or not the others were.
"""

import hashlib
import json
import random
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

Generator = random.Random | np.random.RandomState | np.random.Generator

GLOBALS: tuple[Generator, ...] = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]
_SEED_BYTES = 16


def state(generator: Generator) -> bytes:
    """Equal states give equal bytes, which a pickle does not promise."""
    if isinstance(generator, random.Random):
        found: object = generator.getstate()
    elif isinstance(generator, np.random.RandomState):
        found = generator.get_state(legacy=False)
    else:
        found = generator.bit_generator.state
    return json.dumps(found, default=np.ndarray.tolist).encode()


def _restore(generator: Generator, saved: bytes) -> None:
    old = json.loads(saved)
    if isinstance(generator, random.Random):
        generator.setstate((old[0], tuple(old[1]), old[2]))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(old)
    else:
        generator.bit_generator.state = old


@contextmanager
def borrowed(generators: Sequence[Generator]) -> Iterator[None]:
    saved = list(map(state, generators))
    try:
        yield
    finally:
        for generator, old in zip(generators, saved, strict=True):
            _restore(generator, old)


def for_epoch(
    generators: Sequence[Generator], drawn: Collection[int], salt: int, epoch: int
) -> bytes:
    """Only those at the places `drawn` move on. The others may hold the user's seeded order."""
    found = b""
    for place, generator in enumerate(generators):
        found += _hashed(state(generator), salt, 0 if place in drawn else epoch)
        if place in drawn:
            generator.random()
    return found


@dataclass(frozen=True)
class Seeding:
    """Generators that keep in step, as for an image and its mask, share a team and so a seed."""

    of_epoch: bytes
    teams: tuple[int, ...]
    is_whole: bool = True  # if not, only what each thread has for itself is seeded

    def set_for_call(self, generators: Sequence[Generator], index: int) -> None:
        if opencv := sys.modules.get("cv2"):  # it follows NumPy's
            opencv.setRNGSeed(int.from_bytes(self._seed(1, ~index)[:4], signed=True))
        for place, generator in enumerate(generators if self.is_whole else ()):
            _set(generator, self._seed(place, index))

    def _seed(self, place: int, index: int) -> bytes:
        own = self.of_epoch[place * _SEED_BYTES :][:_SEED_BYTES] or self.of_epoch
        return _hashed(own, self.teams[place] if place < len(self.teams) else place, index)


def _set(generator: Generator, seed: bytes) -> None:
    if isinstance(generator, random.Random):
        generator.seed(int.from_bytes(seed))
    elif isinstance(generator, np.random.RandomState):
        generator.seed(np.frombuffer(seed, np.uint32))
    elif type(bits := generator.bit_generator) is np.random.PCG64:
        # A new one would cost ten times as much.
        start: Any = {"state": int.from_bytes(seed), "inc": int.from_bytes(seed, "little") | 1}
        bits.state = {"bit_generator": "PCG64", "state": start, "has_uint32": 0, "uinteger": 0}
    else:
        bits.state = type(bits)(int.from_bytes(seed)).state


def _hashed(source: bytes, *numbers: int) -> bytes:
    return hashlib.blake2b(source + repr(numbers).encode(), digest_size=_SEED_BYTES).digest()
