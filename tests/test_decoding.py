"""Decoded pixels are Pillow's."""

import warnings

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from helpers import chw, encode, picture, pillow_pixels, write

import turboloader
from turboloader import Image, ImageFiles, Loader
from turboloader import transforms as T

QUIET_FALLBACK = pytest.mark.filterwarnings("ignore:some samples have no native decoder")

KINDS = {
    "jpeg-444": ("RGB", "JPEG", {"subsampling": 0, "quality": 98}),
    "jpeg-422": ("RGB", "JPEG", {"subsampling": 1, "quality": 95, "optimize": True}),
    "jpeg-420": ("RGB", "JPEG", {"subsampling": 2, "quality": 95}),
    "jpeg-restarts": ("RGB", "JPEG", {"restart_marker_blocks": 3}),
    "jpeg-progressive": ("RGB", "JPEG", {"progressive": True}),
    "jpeg-grey": ("L", "JPEG", {"quality": 98}),
    "jpeg-cmyk": ("CMYK", "JPEG", {}),
    "png-rgb": ("RGB", "PNG", {}),
    "png-alpha": ("RGBA", "PNG", {}),
    "png-grey-alpha": ("LA", "PNG", {}),
    "png-bilevel": ("1", "PNG", {}),
    "png-palette": ("P", "PNG", {"transparency": 16}),
    "png-grey": ("L", "PNG", {}),
    "png-4-bit-palette": ("P", "PNG", {"bits": 4}),
    "webp-lossy-alpha": ("RGBA", "WEBP", {}),
    "webp-lossy": ("RGB", "WEBP", {}),
    "webp-lossless-alpha": ("RGBA", "WEBP", {"lossless": True}),
}


def write_kind(tmp_path, kind):
    mode, file_format, options = KINDS[kind]
    # The name misleads on purpose: the content decides.
    return write(
        tmp_path / "image.JPEG", encode(picture((131, 97), 1, mode), file_format, **options)
    )


def load(path, field="image", **arguments):
    loader = Loader(ImageFiles([path]), fields=field, output="numpy", **arguments)
    return next(iter(loader))[0], loader.stats()["fallback_samples"]


def assert_crops_match(path, whole, field="image", count=12):
    height, width = whole.shape[:2]
    rng = np.random.default_rng(width)
    for _ in range(count):
        left, right = sorted(rng.choice(width + 1, 2, replace=False).tolist())
        top, bottom = sorted(rng.choice(height + 1, 2, replace=False).tolist())
        crop = T.Pad((-left, -top, right - width, bottom - height))
        found, _ = load(path, field, transform=crop)
        assert np.array_equal(found, chw(whole[top:bottom, left:right])), (path, crop)


@QUIET_FALLBACK
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_image_decodes_natively_as_in_pillow(tmp_path, kind, mode):
    path = write_kind(tmp_path, kind)
    found, fallbacks = load(path, Image("image", mode))
    assert np.array_equal(found, chw(pillow_pixels(path, mode)))
    assert fallbacks == (kind.partition("-")[0] not in turboloader.build_info()["codecs"])
    assert_crops_match(path, pillow_pixels(path, mode), Image("image", mode))


@pytest.mark.slow
@QUIET_FALLBACK
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_other_peoples_files_decode_as_in_pillow(public_data, mode):
    suffixes = (".jpg", ".mpo", ".png", ".webp")
    paths = sorted(p for p in (public_data / "formats").rglob("*") if p.suffix in suffixes)
    assert len(paths) > 200
    for path in paths:
        with warnings.catch_warnings(), PIL.Image.open(path) as image:
            warnings.simplefilter("ignore")
            if image.mode in ("I", "I;16"):
                grey = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                expected = np.atleast_3d(grey.convert(mode))
            else:
                expected = pillow_pixels(path, mode)
        found, fallbacks = load(path, Image("image", mode))
        assert np.array_equal(found, chw(expected)), path
        if mode == "RGB":
            assert not fallbacks or "progressive" in path.name or path.suffix == ".webp", path
            assert_crops_match(path, expected, count=6)


def test_real_photos_and_their_crops_decode_as_in_pillow(photos):
    source = ImageFiles(photos)
    for index, path in enumerate(photos):
        expected = pillow_pixels(path)
        assert np.array_equal(source[index], expected), path
        assert_crops_match(path, expected, count=4)


@pytest.mark.parametrize("options", [{}, {"lossless": True}])
def test_a_webp_that_is_known_to_be_whole_is_decoded_only_down_to_the_crop(tmp_path, options):
    noise = np.random.default_rng(0).integers(256, size=(160, 140, 4), dtype=np.uint8)
    path = write(tmp_path / "a.webp", encode(PIL.Image.fromarray(noise), "WEBP", **options))
    loader = Loader([path], transform=T.CenterCrop(9), output="numpy")
    assert np.array_equal(list(loader), list(loader))
    assert loader.stats()["indexed_samples"] == 1
    assert_crops_match(path, pillow_pixels(path, "RGBA"), Image("image", "RGBA"), count=40)


def test_a_webp_that_fails_below_the_crop_is_bad_in_every_epoch(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(160, 140, 3), dtype=np.uint8)
    cut = encode(PIL.Image.fromarray(noise), "WEBP")[20:-2000]
    body = b"WEBPVP8 " + len(cut).to_bytes(4, "little") + cut
    path = write(tmp_path / "a.webp", b"RIFF" + len(body).to_bytes(4, "little") + body)
    loader = Loader([path], transform=T.Pad((0, 0, 0, -150)))
    for _ in range(2):
        with pytest.raises(turboloader.DataError, match="image data is damaged"):
            list(loader)


@QUIET_FALLBACK
@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled_not_clipped(tmp_path, file_format):
    levels = np.linspace(0, 65535, 48).astype(np.uint16).reshape(6, 8)
    path = write(tmp_path / "deep", encode(PIL.Image.fromarray(levels), file_format))
    assert np.array_equal(load(path)[0], np.stack([levels >> 8] * 3))
    kept, _ = load(path, Image("image", "I;16"))
    np.testing.assert_array_equal(kept, levels[None], strict=True)


@pytest.mark.parametrize("file_format", ["BMP", "GIF", "TIFF", "PPM", "JPEG2000"])
def test_other_formats_fall_back_to_pillow_and_say_so_once(tmp_path, file_format):
    path = write(tmp_path / "image.jpg", encode(picture(), file_format))
    loader = Loader([path] * 3, transform=T.CenterCrop(10), output="numpy")
    with pytest.warns(UserWarning, match="fall back to Pillow") as caught:
        batches = [*loader, *loader]
    assert len(caught) == 1
    assert loader.stats()["fallback_samples"] == 6
    assert np.array_equal(batches[0][0], chw(pillow_pixels(path)[10:20, 15:25]))


@QUIET_FALLBACK
@pytest.mark.parametrize("mode", ["LA", "CMYK", "YCbCr", "HSV", "F"])
def test_other_modes_are_pillows(tmp_path, mode):
    path = write_kind(tmp_path, "png-rgb")
    assert np.array_equal(load(path, Image("image", mode))[0], chw(pillow_pixels(path, mode)))


@QUIET_FALLBACK
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_rotation_applies_only_when_asked_for(tmp_path, file_format, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    path = write(tmp_path / "turned", encode(picture((77, 50)), file_format, exif=exif))
    assert np.array_equal(load(path)[0], chw(pillow_pixels(path)))
    with PIL.Image.open(path) as image:
        upright = np.asarray(PIL.ImageOps.exif_transpose(image))
    assert np.array_equal(load(path, Image("image", exif=True))[0], chw(upright))
    assert_crops_match(path, upright, Image("image", exif=True), count=4)


def test_an_orientation_in_xmp_counts_too(tmp_path):
    path = write(tmp_path / "a.jpg", encode(picture(), "JPEG", xmp=b'<x tiff:Orientation="6"/>'))
    found, _ = load(path, Image("image", exif=True))
    assert np.array_equal(found, chw(np.rot90(pillow_pixels(path), -1)))


@pytest.mark.filterwarnings("ignore")
def test_other_peoples_exif_is_read_as_in_pillow(public_data):
    paths = sorted(p for p in (public_data / "formats/jpeg").rglob("*") if p.is_file())
    turned = 0
    for path in paths:
        with PIL.Image.open(path) as image:
            upright = np.asarray(PIL.ImageOps.exif_transpose(image).convert("RGB"))
        turned += not np.array_equal(upright, pillow_pixels(path))
        assert np.array_equal(load(path, Image("image", exif=True))[0], chw(upright)), path
    assert turned >= 7
