import io
import os
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import PIL.Image

from turboloader import Index, Loader
from turboloader import transforms as T
from turboloader._cli.bench.photos import photo

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRAIN = T.RandomResizedCrop(32) | T.RandomHorizontalFlip() | T.ToTensor() | T.Normalize(MEAN, STD)
SMALL = T.Resize((8, 8))


def picture(size=(40, 30), seed=0, mode="RGB"):
    image = photo(np.random.default_rng(seed), *size)
    if mode in ("RGBA", "LA"):
        image.putalpha(photo(np.random.default_rng(seed + 1), *size).convert("L"))
    return image.convert(mode)


def encode(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def write_image(path, size=(40, 30), seed=0):
    file_format = "PNG" if path.suffix == ".png" else "JPEG"
    return write(path, encode(picture(size, seed), file_format, quality=95))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def pillow_pixels(path, mode="RGB"):
    with warnings.catch_warnings(), PIL.Image.open(path) as image:
        warnings.simplefilter("ignore")
        return np.atleast_3d(image.convert(mode))


def chw(image):
    return np.atleast_3d(image).transpose(2, 0, 1)


def index_loader(dataset, batch_size=4, **arguments):
    return Loader(dataset, batch_size, fields=Index(), output="numpy", **arguments)


def flat(batches):
    return [index for batch in batches for index in batch.tolist()]


def assert_same(found, expected):
    """Of nested batches, bit for bit."""
    assert type(found) is type(expected)
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif "bfloat16" in str(getattr(expected, "dtype", "")):
        assert found.dtype == expected.dtype
        assert found.equal(expected)
    else:
        np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def run_python(code, *arguments, env=(), **options):
    """Runs a script in a new interpreter, which must end cleanly. Gives what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        env={**os.environ, **dict(env)},
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
