"""A small CNN in PyTorch, on 512x384 images."""

import argparse
import glob
import itertools
import random
import time

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset

import tfpipe

BATCH_SIZE = 16


class Pictures(Dataset):
    def __init__(self) -> None:
        self.paths = sorted(glob.glob("data/*.jpg"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image = Image.open(self.paths[index]).rotate(random.uniform(-10, 10))
        pixels = torch.from_numpy(np.array(image.resize((128, 96))))
        return pixels.permute(2, 0, 1) / 255, index % 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diagnose", action="store_true", help="report, in the place of training")
    parser.add_argument("--workers", type=int, default=0, help="of the DataLoader")
    parser.add_argument("--steps", type=int, default=300)
    given = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_num_threads(1)  # on a CPU, leave the other cores to the workers
    loader = DataLoader(
        Pictures(),
        BATCH_SIZE,
        shuffle=True,
        num_workers=given.workers,
        persistent_workers=given.workers > 0,
    )
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 4, stride=4), nn.ReLU(), nn.Conv2d(8, 16, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2)),
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    def step(batch: list[torch.Tensor]) -> None:
        images, labels = (part.to(device) for part in batch)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    if given.diagnose:
        print(tfpipe.diagnose(loader, step))
        return
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    step(next(batches))  # starts the workers
    start = time.perf_counter()
    for batch in itertools.islice(batches, given.steps):
        step(batch)
    step_s = (time.perf_counter() - start) / given.steps
    print(f"{BATCH_SIZE / step_s:.0f} examples/s, {step_s * 1000:.1f} ms a step, on the {device}")


if __name__ == "__main__":
    main()
