"""Other packages bring their own libjpeg, libwebp and zstd. All must work, in any order of import.

This matters most for a wheel, so `tools/test wheels` runs it with that one first on the path.
"""

import json
import os

import pytest
from helpers import run_python

pytestmark = pytest.mark.slow

PACKAGES = ["turboloader", "PIL.Image", "cv2", "torchvision", "h5py", "hdf5plugin"]

SCRIPT = """
    import importlib, json, sys
    path, folder, under, *packages = sys.argv[1:]
    for package in packages:
        importlib.import_module(package)
    import cv2, h5py, hdf5plugin, numpy as np, PIL.Image, torchvision, turboloader

    assert turboloader._core.__file__.startswith(under)
    for name in ("00.jpg", "01.png"):
        file = f"{folder}/class0/{name}"
        ours = turboloader.ImageFiles([file])[0]
        assert (ours == np.asarray(PIL.Image.open(file))).all()
        assert (ours == cv2.imread(file)[..., ::-1]).all()
        assert (ours == torchvision.io.decode_image(file).permute(1, 2, 0).numpy()).all()
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=ours, **hdf5plugin.Zstd())
    with h5py.File(path) as file:
        assert (file["x"][5] == turboloader.open(path)[5]).all()
    print(json.dumps(turboloader.build_info()["codecs"]))
"""


@pytest.mark.parametrize("order", [PACKAGES, PACKAGES[::-1], [PACKAGES[n] for n in (2, 5, 0, 3)]])
def test_we_and_they_decode_alike_and_we_keep_our_own_libraries(order, folder, tmp_path):
    script = "import json, turboloader; print(json.dumps(turboloader.build_info()['codecs']))"
    alone = json.loads(run_python(script, cwd=tmp_path))
    under = os.environ.get("TURBOLOADER_EXPECT_UNDER", "")
    beside = json.loads(run_python(SCRIPT, tmp_path / "a.h5", folder, under, *order, cwd=tmp_path))
    # A build from source asks for libwebp by the system's name, to which torchvision's answers too.
    shared = [] if under else ["webp"]
    assert all(beside[name] == alone[name] for name in alone if name not in shared), beside
