"""Three loaders of one example, written in Python. Nothing here imports TensorFlow."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import albumentations
import cv2
import numpy as np
from PIL import Image


class Pillow:
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        with Image.open(self.paths[index]) as picture:
            return np.asarray(picture.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))


class Albumentations(Pillow):
    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(paths)
        cv2.setNumThreads(0)  # or the serial loop would not be serial
        self.augment = albumentations.Compose(
            [
                albumentations.RandomResizedCrop((224, 224)),
                albumentations.HorizontalFlip(),
                albumentations.ColorJitter(p=0.8),
                albumentations.Normalize(),
            ]
        )

    def __getitem__(self, index: int) -> Any:
        image = cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB)
        return self.augment(image=image)["image"]


class Tokenizer:
    """Splits each word into the longest pieces that the vocabulary has, as WordPiece does."""

    def __init__(self, paths: Sequence[str]) -> None:
        rng, letters = np.random.default_rng(0), list("etaoinshrdlu")
        words = ["".join(rng.choice(letters, rng.integers(2, 11))) for _ in range(5000)]
        self.texts = [" ".join(rng.choice(words, 150)).capitalize() for _ in range(4 * len(paths))]
        pieces = (p for n in (1, 2, 3) for p in map("".join, itertools.product(letters, repeat=n)))
        self.ids = {piece: number for number, piece in enumerate([*pieces, *words[:1000]], 1)}

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> Any:
        found = []
        for word in re.findall(r"\w+", self.texts[index].lower()):
            while word:
                end = next(n for n in range(len(word), 0, -1) if word[:n] in self.ids)
                found.append(self.ids[word[:end]])
                word = word[end:]
        return np.array((found + [0] * 256)[:256], np.int32)
