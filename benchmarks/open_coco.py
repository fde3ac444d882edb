"""The time and the peak memory of opening annotations as large as COCO's, beside pycocotools."""

import argparse
import multiprocessing
import subprocess
import sys
from pathlib import Path

import PIL.Image

IMAGES = 118_000
OPENERS = {
    "pycocotools": ("from pycocotools.coco import COCO", "COCO(path)"),
    "turboloader": ("from turboloader import COCO", "COCO(None, path)"),
    "turboloader, with masks": ("from turboloader import COCO", "COCO(None, path, fields='masks')"),
}
SCRIPT = """
import resource, sys, time
{}
path, start = sys.argv[1], time.perf_counter()
opened = {}
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def write(path: Path) -> None:
    from detection import write_annotations

    PIL.Image.new("RGB", (640, 480)).save(path.with_name("0.jpg"))
    write_annotations(path, [(f"{number}.jpg", 640, 480) for number in range(IMAGES)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="an annotation file, which is generated if absent")
    path = parser.parse_args().path
    if not path.exists():  # A process's peak memory counts towards that of its children.
        (writer := multiprocessing.Process(target=write, args=[path])).start()
        writer.join()
    print(f"{path.stat().st_size / 1e6:.0f} MB\n| Reader | Seconds | Peak MB |")
    for name, lines in OPENERS.items():
        output = subprocess.check_output(
            [sys.executable, "-c", SCRIPT.format(*lines), path], text=True
        )
        seconds, megabytes = map(float, output.splitlines()[-1].split())
        print(f"| {name} | {seconds:.1f} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
