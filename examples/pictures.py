"""Makes images from the photographs that come with scikit-image.

python -m examples.pictures FOLDER COUNT WIDTH HEIGHT [--quality 90] [--masks]
"""

import argparse
import functools
import random
from pathlib import Path

from PIL import Image, ImageDraw

_TILE = 500
_MARKER = (255, 0, 255)  # no photograph has this colour


@functools.cache
def _photographs() -> list[Image.Image]:
    from skimage import data

    arrays = data.astronaut(), data.chelsea(), data.coffee(), data.rocket()
    return [Image.fromarray(array) for array in (*arrays, *data.stereo_motorcycle()[:2])]


def picture(width: int, height: int, rng: random.Random) -> Image.Image:
    """A random piece of a photograph. A large one is a mosaic, as enlarging would lose detail."""
    if width > _TILE:
        mosaic = Image.new("RGB", (width, height))
        for left in range(0, width, _TILE):
            for top in range(0, height, _TILE):
                mosaic.paste(picture(_TILE, _TILE, rng), (left, top))
        return mosaic
    photo = rng.choice(_photographs())
    scale = min(1, photo.width / width, photo.height / height) * rng.uniform(0.8, 0.99)
    left = rng.uniform(0, photo.width - width * scale)
    top = rng.uniform(0, photo.height - height * scale)
    return photo.resize(
        (width, height), box=(left, top, left + width * scale, top + height * scale)
    )


def _mark(image: Image.Image, rng: random.Random) -> Image.Image:
    """Paints discs on `image`, and returns their mask."""
    mask = Image.new("L", image.size)
    for _ in range(image.width * image.height // 6000):
        centre = rng.randrange(image.width), rng.randrange(image.height)
        ImageDraw.Draw(mask).circle(centre, rng.randrange(15, 35), fill=255)
    image.paste(_MARKER, mask=mask)
    return mask


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes FOLDER/NUMBER.jpg, unless it is there.")
    parser.add_argument("folder", type=Path)
    for name in ("count", "width", "height"):
        parser.add_argument(name, type=int)
    parser.add_argument("--quality", type=int, default=90, help="of the JPEGs")
    parser.add_argument("--masks", action="store_true", help="paint discs, and write NUMBER.png")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for number in range(given.count):
        if (path := given.folder / f"{number}.jpg").exists():
            continue
        image = picture(given.width, given.height, rng := random.Random(number))
        if given.masks:
            _mark(image, rng).save(path.with_suffix(".png"))
        image.save(partial := path.with_suffix(".part"), "JPEG", quality=given.quality)
        partial.rename(path)


if __name__ == "__main__":
    main()
