"""Makes a small folder of photos large enough to time, with real copies under new names."""

import argparse
import math
from pathlib import Path

import turboloader
from turboloader._cli.bench.photos import distinct_copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--at-least", type=int, default=3200, metavar="N")
    arguments = parser.parse_args()

    photos = turboloader.ImageFolder(arguments.source, fields="path")
    for index in range(len(photos)):
        path = Path(photos[index])
        folder = arguments.target / path.parent.relative_to(arguments.source)
        folder.mkdir(parents=True, exist_ok=True)
        for copy in range(math.ceil(arguments.at_least / len(photos))):
            (folder / f"{copy}-{path.name}").write_bytes(distinct_copy(path.read_bytes(), copy))


if __name__ == "__main__":
    main()
