"""Generates JPEGs that cost about as much to decode as ImageNet's photos do."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

_SIZES = [(500, 375), (500, 375), (500, 333), (375, 500), (333, 500), (640, 480), (400, 300)]
_DISTINCT = 100  # The rest are copies under other names.
_CLASSES = 10


def photo(rng: np.random.Generator, width: int, height: int) -> PIL.Image.Image:
    """Draws shapes with sharp edges, and adds texture at every scale, mostly to the brightness."""

    def color() -> tuple[int, int, int]:
        red, green, blue = rng.integers(40, 216, 3).tolist()
        return red, green, blue

    scene = PIL.Image.new("RGB", (width, height), color())
    draw = PIL.ImageDraw.Draw(scene)
    for _ in range(12):
        left, right = sorted(rng.integers(0, width, 2).tolist())
        top, bottom = sorted(rng.integers(0, height, 2).tolist())
        draw.ellipse((left, top, right, bottom), fill=color())

    pixels = np.asarray(scene, np.float32)
    roughness = rng.uniform(0.3, 1.5)
    for cell in (2, 4, 12, 48):
        cells = (height // cell + 1, width // cell + 1)
        noise = 128 + 24 * rng.normal(size=(*cells, 1)) + 8 * rng.normal(size=(*cells, 3))
        layer = PIL.Image.fromarray(noise.clip(0, 255).astype(np.uint8))
        layer = layer.resize((width, height), PIL.Image.Resampling.BICUBIC)
        pixels += (np.asarray(layer, np.float32) - 128) * (roughness * 0.4)
    pixels += rng.normal(0, 3 * roughness, (height, width, 1))
    return PIL.Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def distinct_copy(content: bytes, number: int) -> bytes:
    """Identical files would share one index, which would flatter the first epoch."""
    return content + number.to_bytes(4, "little")  # No decoder looks past the end marker.


def write_photos(folder: Path, count: int, on_file: Callable[[], None]) -> None:
    """Fills class folders. Three in four files have full-resolution colour, as in ImageNet."""
    rng = np.random.default_rng(0)
    distinct: list[bytes] = []
    for number in range(count):
        if number < _DISTINCT:
            encoded = io.BytesIO()
            image = photo(rng, *_SIZES[number % len(_SIZES)])
            image.save(encoded, "JPEG", quality=95, subsampling=0 if number % 4 else 2)
            distinct.append(encoded.getvalue())
        path = folder / f"class{number % _CLASSES}" / f"{number:07}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(distinct_copy(distinct[number % _DISTINCT], number))
        on_file()
