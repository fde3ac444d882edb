"""The scenes that the tests of annotated sources store, and ways to check and to spoil them."""

import numpy as np
import PIL.Image
from annotated import scenes
from helpers import assert_same

from turboloader import Loader

SCENES = scenes()


def assert_holds_scenes(source, made=SCENES):
    assert len(source) == len(made)
    loaded = Loader(source, None, output="numpy")
    for index, (scene, (image, target)) in enumerate(zip(made, loaded, strict=True)):
        assert_same(image.transpose(1, 2, 0), scene.image)
        assert_same(source[index][1], target)
        assert_same(target["labels"], scene.labels)
        assert target["boxes"].dtype == np.float32
        np.testing.assert_allclose(target["boxes"], scene.boxes, atol=0.01)


def first_object(**values):
    return lambda document: document["annotations"][0].update(values)


def turn_by_exif(path):
    """Stores the image on its side, with the orientation that shows it as it was."""
    (exif := PIL.Image.Exif())[0x0112] = 6
    PIL.Image.open(path).transpose(PIL.Image.Transpose.ROTATE_90).save(path, exif=exif)
