"""Makes a small folder of photos large enough to time, with real copies under new names."""

import argparse
import math
import shutil
from pathlib import Path

import turboloader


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
            shutil.copyfile(path, folder / f"{copy}-{path.name}")


if __name__ == "__main__":
    main()
