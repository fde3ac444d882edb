"""Makes 12-megapixel JPEGs, each a mosaic of real photos, so that every pixel holds real detail."""

import argparse
import itertools
import random
from pathlib import Path

import PIL.Image
import PIL.ImageOps

import turboloader
from turboloader._cli.bench.photos import distinct_copy

WIDTH, HEIGHT, TILE = 4000, 3000, (500, 375)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--count", type=int, default=256)
    arguments = parser.parse_args()

    paths = turboloader.ImageFolder(arguments.source, fields="path")
    tiles = [PIL.ImageOps.fit(PIL.Image.open(path).convert("RGB"), TILE) for path in paths]
    choose, distinct = random.Random(0).choice, 16
    arguments.target.mkdir(parents=True, exist_ok=True)
    for number in range(arguments.count):
        path = arguments.target / f"{number}.jpg"
        if number >= distinct:
            content = path.with_stem(str(number % distinct)).read_bytes()
            path.write_bytes(distinct_copy(content, number))
            continue
        mosaic = PIL.Image.new("RGB", (WIDTH, HEIGHT))
        for corner in itertools.product(range(0, WIDTH, TILE[0]), range(0, HEIGHT, TILE[1])):
            mosaic.paste(choose(tiles), corner)
        mosaic.save(path, quality=90)  # With 4:2:0 chroma, as phones write them.


if __name__ == "__main__":
    main()
