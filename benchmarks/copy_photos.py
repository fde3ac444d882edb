"""Makes a small folder of photos large enough to time, with real copies under new names."""

import argparse
import io
import math
from pathlib import Path
from typing import Any

import PIL.Image

import turboloader
from turboloader._cli.bench.photos import distinct_copy

# Each has a suffix, and Pillow's format and options.
ENCODINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "progressive": (".jpg", {"format": "JPEG", "progressive": True, "quality": 90}),
    "png": (".png", {"format": "PNG"}),
    "webp": (".webp", {"format": "WEBP"}),
}


def encoded(path: Path, encoding: str | None) -> tuple[str, bytes]:
    """Returns a photo's name and content."""
    if encoding is None:
        return path.name, path.read_bytes()
    suffix, options = ENCODINGS[encoding]
    with PIL.Image.open(path) as image:
        image.convert("RGB").save(file := io.BytesIO(), **options)
    return path.stem + suffix, file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--at-least", type=int, default=3200, metavar="N")
    parser.add_argument("--encode", choices=ENCODINGS, help="instead of keeping the bytes")
    arguments = parser.parse_args()

    photos = turboloader.ImageFolder(arguments.source, fields="path")
    for index in range(len(photos)):
        path = Path(photos[index])
        folder = arguments.target / path.parent.relative_to(arguments.source)
        folder.mkdir(parents=True, exist_ok=True)
        name, content = encoded(path, arguments.encode)
        for copy in range(math.ceil(arguments.at_least / len(photos))):
            (folder / f"{copy}-{name}").write_bytes(distinct_copy(content, copy))


if __name__ == "__main__":
    main()
