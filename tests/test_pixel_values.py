"""Images with more than 8 bits, and masks in unusual places, keep their values or are refused."""

import json
import unicodedata

import cv2
import numpy as np
import PIL.Image
import pytest
from helpers import encode, write, write_image
from numpy.testing import assert_array_equal
from writers import example, write_tar, write_tfrecord

import turboloader
from turboloader import DataError, Image, ImageFiles, ImageFolder, Loader, Mask, TFRecord
from turboloader import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore:some samples have no native decoder")

WIDE = np.random.default_rng(0).integers(0, 2**16, (5, 7, 4), np.uint16)
SHAPE = np.uint8([[0, 255, 255, 0]] * 3)


def by_opencv(path, pixels):
    """It writes 16-bit colours, which Pillow cannot. It takes them as BGR."""
    pixels = np.atleast_3d(pixels)
    order = [2, 1, 0, 3][: pixels.shape[2]] if pixels.shape[2] > 1 else [0]
    assert cv2.imwrite(str(path), pixels[..., order])
    return path


def by_pillow(path, pixels):
    PIL.Image.fromarray(pixels).save(path)
    return path


def loaded(path, field):
    return ImageFiles([path], fields=field)[0]


@pytest.mark.parametrize("channels", [3, 4])
def test_16_bit_colours_keep_all_their_bits_on_request(channels, tmp_path):
    path = by_opencv(tmp_path / "a.png", WIDE[..., :channels])
    assert_array_equal(loaded(path, Image("image", "RGB;16")), WIDE[..., :3], strict=True)
    alpha = WIDE[..., 3] if channels == 4 else np.full((5, 7), 2**16 - 1)
    assert_array_equal(loaded(path, Image("image", "RGBA;16")), np.dstack([WIDE[..., :3], alpha]))
    assert_array_equal(loaded(path, "image"), WIDE[..., :3] >> 8)
    with pytest.raises(DataError, match="pass mode='RGB;16'"):
        loaded(path, Image("image", "I;16"))


def test_16_bit_grey_that_was_saved_as_colours_keeps_its_low_byte(tmp_path):
    grey = WIDE[..., :1]
    path = by_opencv(tmp_path / "a.png", np.dstack([grey] * 3))
    assert_array_equal(loaded(path, Mask("image")), grey[..., 0], strict=True)
    assert_array_equal(loaded(path, Image("image", "I;16")), grey, strict=True)
    assert_array_equal(loaded(path, Image("image", "F")), grey.astype("f4"), strict=True)
    with pytest.raises(DataError, match="16-bit TIFF with several channels"):
        loaded(by_opencv(tmp_path / "a.tif", np.dstack([grey] * 3)), Mask("image"))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
@pytest.mark.parametrize("mode", [None, "L", "RGBA"])
@pytest.mark.parametrize("bits", [8, 12])
def test_small_16_bit_values_are_not_turned_black(suffix, mode, bits, tmp_path):
    path = by_opencv(tmp_path / f"a.{suffix}", values := WIDE[..., :1] >> 16 - bits)
    with pytest.raises(DataError, match=rf"a\.{suffix}.*at most {values.max()}.*mode='I;16'"):
        loaded(path, Image("image", mode))
    assert_array_equal(loaded(path, Image("image", "I;16")), values)


def test_whether_16_bit_values_are_small_does_not_depend_on_the_crop(tmp_path):
    values = np.full((9, 9), 3, np.uint16)
    values[0, 0] = 2**15
    paths = [by_opencv(tmp_path / f"{n}.png", x) for n, x in enumerate([values, 0 * values])]
    assert not next(iter(Loader(paths, 2, transform=T.CenterCrop(1)))).any()


@pytest.mark.parametrize(
    "values",
    [
        np.float32([[0, 0.25, 0.99]]),
        np.float32([[0, 300, 4000]]),
        np.float32([[0, np.nan, 1]]),
        np.int32([[5, 70000, 3]]),
        np.int16([[-1000, 0, 40]]),
        np.int8([[-100, 0, 40]]),
    ],
)
def test_floats_and_signed_values_are_not_clipped(values, tmp_path):
    path = by_opencv(tmp_path / "a.tif", values)
    with pytest.raises(DataError, match="would round or clip; pass Image\\(name, mode='F'\\)"):
        loaded(path, "image")
    assert_array_equal(loaded(path, Image("image", "F"))[..., 0], values)


def test_floats_that_are_levels_need_no_mode(tmp_path):
    path = by_pillow(tmp_path / "a.tif", np.float32([[0, 7, 255]]))
    assert loaded(path, Image("image", "L")).ravel().tolist() == [0, 7, 255]


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (255, 0, 0), (0,), (255,)])
@pytest.mark.parametrize("alpha", [SHAPE, 0 * SHAPE])
def test_a_mask_may_be_in_the_alpha_channel(colour, alpha, tmp_path):
    pixels = np.dstack([np.full((3, 4, len(colour)), colour, np.uint8), alpha])
    assert_array_equal(loaded(by_pillow(tmp_path / "a.png", pixels), Mask("image")), alpha)


def test_grey_levels_on_a_transparent_background_are_the_classes(tmp_path):
    classes = np.uint8([[0, 1, 2, 0]] * 3)
    for alpha in (SHAPE, np.full_like(SHAPE, 255)):
        path = by_pillow(tmp_path / "a.png", np.dstack([classes, alpha]))
        assert_array_equal(loaded(path, Mask("image")), classes)
    tinted = np.full((3, 4, 2), (3, 128), np.uint8)
    assert (loaded(by_pillow(tmp_path / "a.png", tinted), Mask("image")) == 3).all()
    with pytest.raises(DataError, match="both its colours and its alpha channel vary"):
        loaded(by_pillow(tmp_path / "a.png", np.dstack([classes, ~SHAPE])), Mask("image"))


def test_depth_maps_and_point_clouds_beside_photos_are_no_samples(tmp_path):
    for name in "ab":
        write_image(tmp_path / "photos" / name / "0.png")
        write(tmp_path / "photos" / name / "0.pcd", b"# .PCD v0.7\n")
        for folder in ("photos", "depth"):
            write(
                tmp_path / folder / name / "0.PFM", b"Pf\n1 1\n-1.0\n" + np.float32(0.5).tobytes()
            )
    assert ImageFolder(tmp_path / "photos").targets == [0, 1]
    assert ImageFolder(tmp_path / "depth", fields=Image("image", "F"))[1].item() == 0.5
    assert turboloader.open(write_tar(tmp_path / "a.tar", [("0.pcd", b"#")]), "pcd")[0] == b"#"


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}", "{}_mask"),
        ("{}", "mask_{}"),
        ("{}_sat", "{}_Mask"),
        ("img-{}", "seg-{}"),
        ("{}", "{}"),
    ],
)
def test_masks_pair_whatever_their_role_words_and_accents(image, mask, tmp_path):
    for level, name in enumerate(["1", "10", "café"]):
        write_image(tmp_path / "images" / f"{image.format(name)}.jpg", (4, 3))
        decomposed = unicodedata.normalize("NFD", mask.format(name))
        write(
            tmp_path / "masks" / f"{decomposed}.png",
            encode(PIL.Image.new("L", (4, 3), level), "PNG"),
        )
    source = ImageFiles(tmp_path / "images", masks=tmp_path / "masks", fields=["path", "mask"])
    found = {path.rpartition("/")[2]: mask[0, 0] for path, mask in source}
    assert found == {f"{image.format(x)}.jpg": n for n, x in enumerate(["1", "10", "café"])}


def test_masks_of_another_split_do_not_pair(tmp_path):
    write_image(tmp_path / "images" / "train_1.png")
    write_image(tmp_path / "masks" / "val_1.png")
    with pytest.raises(FileNotFoundError, match="has this image's name"):
        ImageFiles(tmp_path / "images", masks=tmp_path / "masks")


FLOAT_IMAGE = {"image": {"dtype": "float32", "encodingFormat": "png"}}
PACKAGE = "tensorflow_datasets.core.features"


@pytest.mark.parametrize(
    "features",
    [
        {
            "featuresDict": {
                "features": {"scene": {"featuresDict": {"features": {"z": FLOAT_IMAGE}}}}
            }
        },
        {
            "type": f"{PACKAGE}.features_dict.FeaturesDict",
            "content": {
                "scene/z": {
                    "type": f"{PACKAGE}.image_feature.Image",
                    "content": FLOAT_IMAGE["image"],
                }
            },
        },
    ],
)
def test_tensorflow_datasets_float_images_are_floats(features, tmp_path):
    depth = np.random.default_rng(0).random((3, 4, 1), np.float32)
    png = encode(PIL.Image.fromarray(depth.view(np.uint8)), "PNG")
    write_tfrecord(tmp_path / "a-train.tfrecord-00000-of-00001", [example(**{"scene/z": png})])
    write(tmp_path / "features.json", json.dumps(features).encode())
    assert_array_equal(TFRecord(tmp_path, fields=Image("scene/z"))[0], depth, strict=True)
    with pytest.raises(ValueError, match="holds float32 images"):
        TFRecord(tmp_path, fields=Image("scene/z", "L"))
