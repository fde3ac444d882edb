"""A bad sample is named, never lost in silence, and bad exactly when Pillow refuses it."""

import os
import pickle
import struct
import zlib

import numpy as np
import pytest
from helpers import (
    SMALL,
    assert_same,
    chw,
    encode,
    flat,
    picture,
    pillow_pixels,
    write,
    write_image,
)

from turboloader import DataError, ImageFiles, Index, Loader
from turboloader import transforms as T

IMAGE = picture((120, 100))
JPEG, PNG, WEBP, BMP = (encode(IMAGE, name, quality=95) for name in ("JPEG", "PNG", "WEBP", "BMP"))


def huge_jpeg(side=65000):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">HH", side, side) + JPEG[at + 4 :]


def huge_png():
    header = b"IHDR" + struct.pack(">II", 65000, 65000) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


FAULTS = {
    "empty": (lambda path: path.write_bytes(b""), "empty"),
    "junk": (lambda path: path.write_bytes(b"<html>404</html>"), "no known format.*<html>"),
    "half a JPEG": (lambda path: path.write_bytes(JPEG[: len(JPEG) // 2]), "truncated"),
    "a JPEG's header": (lambda path: path.write_bytes(JPEG[:100]), "truncated"),
    "half a PNG": (lambda path: path.write_bytes(PNG[: len(PNG) // 2]), "truncated"),
    "half a WebP": (
        lambda path: path.write_bytes(WEBP[: len(WEBP) // 2]),
        "truncated|cannot decode",
    ),
    "half a BMP": (lambda path: path.write_bytes(BMP[: len(BMP) // 2]), "truncated"),
    "huge JPEG": (lambda path: path.write_bytes(huge_jpeg()), "65000x65000.*max_sample_bytes"),
    "too huge for Pillow": (lambda path: path.write_bytes(huge_jpeg(14000)), "14000x14000"),
    "huge PNG": (lambda path: path.write_bytes(huge_png()), "65000x65000.*max_sample_bytes"),
    "huge BMP": (
        lambda path: path.write_bytes(BMP[:18] + struct.pack("<ii", 65000, 65000) + BMP[26:]),
        "too large",
    ),
    "huge file": (lambda path: os.truncate(path, 2**32 + 5), "too large"),
    "vanished": (lambda path: path.unlink(), "No such file"),
    "a pipe": (lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file"),
}


@pytest.fixture
def paths(tmp_path):
    return [write_image(tmp_path / f"{i:02}.jpg", seed=i) for i in range(12)]


def indexed(paths, batch_size, **arguments):
    fields = ["image", Index()]
    return Loader(ImageFiles(paths), batch_size, fields=fields, transform=SMALL, **arguments)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_image_raises_at_its_batch_with_file_and_cause(paths, fault, workers):
    damage, cause = FAULTS[fault]
    # The crop lies above the damage, which must be found all the same.
    batches = iter(Loader(paths, 3, num_workers=workers, transform=T.Pad((0, 0, -32, -22))))
    damage(paths[7])
    assert [len(next(batches)), len(next(batches))] == [3, 3]
    with pytest.raises(DataError, match=cause) as caught:
        next(batches)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.index, error.field) == (str(paths[7]), 7, "image")
    assert str(paths[7]) in str(error)
    assert len(list(batches)) == 1  # The pass can go on.
    with pytest.raises(DataError, match=cause):
        ImageFiles(paths)[7]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "original",
    [JPEG, encode(IMAGE, "JPEG", progressive=True), PNG, WEBP],
    ids=["jpeg", "progressive", "png", "webp"],
)
def test_an_image_is_bad_exactly_when_pillow_refuses_it_whatever_the_crop(tmp_path, original):
    def accepted(load, refusal):
        try:
            load()
        except refusal:
            return False
        return True

    rng = np.random.default_rng(0)
    variants = [original[:-cut] for cut in (1, 2, 3, 12, 20)] + [original + b"trailing junk"]
    for _ in range(400):
        at = rng.integers(len(original) if rng.random() < 0.5 else 700)
        patch = rng.bytes(1) if rng.random() < 0.7 else b"\xff" + rng.bytes(1)
        variants.append(original[:at] + patch + original[at + len(patch) :])

    verdicts = set()
    for number, content in enumerate(variants):
        path = write(tmp_path / "image", content)
        expected = accepted(lambda path=path: pillow_pixels(path), Exception)
        for crop in (None, T.CenterCrop(2)):
            loader = Loader(ImageFiles([path]), transform=crop, num_workers=0, output="numpy")
            assert accepted(lambda loader=loader: list(loader), DataError) == expected, number
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_a_decoders_warning_is_no_fault(tmp_path):
    path = write(tmp_path / "short.jpg", JPEG[: len(JPEG) // 2] + b"\xff\xd9")
    loader = Loader([path], output="numpy")
    assert np.array_equal(next(iter(loader))[0], chw(pillow_pixels(path)))


@pytest.mark.filterwarnings("ignore:some samples")
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "BMP"])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.999])
def test_pillows_switch_for_truncated_images_is_obeyed(tmp_path, monkeypatch, file_format, share):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    content = encode(picture((200, 150)), file_format)
    path = write(tmp_path / "cut", content[: int(len(content) * share)])
    loader = Loader(ImageFiles([path]), output="numpy")
    try:
        expected = chw(pillow_pixels(path))
    except OSError:
        with pytest.raises(DataError, match="truncated"):
            list(loader)
    else:
        assert np.array_equal(next(iter(loader))[0], expected)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
def test_a_lowered_limit_on_pixels_is_obeyed(tmp_path, monkeypatch, file_format):
    loader = Loader(ImageFiles([write(tmp_path / "a", encode(picture((40, 30)), file_format))]))
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", 600)
    assert len(list(loader)) == 1
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", 599)
    with pytest.raises(DataError, match="too large"):
        list(loader)


def test_max_sample_bytes_counts_decoded_pixels(paths):
    assert len(list(Loader(paths, transform=T.Resize(99), max_sample_bytes=40 * 30 * 3))) == 12
    with pytest.raises(DataError, match="40x30"):
        list(Loader(paths, max_sample_bytes=40 * 30 * 3 - 1))


def test_an_image_too_small_for_its_crop_is_named(paths):
    with pytest.raises(DataError, match=r"00\.jpg.*RandomCrop needs"):
        list(Loader(paths, transform=T.RandomCrop(35)))


def test_a_message_is_printable_whatever_the_name(tmp_path):
    path = write(tmp_path / os.fsdecode(b"caf\xe9\x1b[31m.jpg"), b"")
    with pytest.raises(DataError) as caught:
        list(Loader(tmp_path))
    assert caught.value.path == str(path)
    assert str(caught.value).isprintable()


def test_skipping_shortens_batches_and_never_gives_an_empty_one(paths):
    [(images, _)] = indexed(paths, 12)
    for index in (1, 3, 4, 5):
        paths[index].write_bytes(b"junk")
    loader = indexed(paths, 3, on_error="skip")
    with pytest.warns(UserWarning, match=r"skipped .*0[1345]\.jpg"):
        batches = list(loader)
    assert [indices.tolist() for _, indices in batches] == [[0, 2], [6, 7, 8], [9, 10, 11]]
    for found, indices in batches:
        assert_same(found, images[indices])
    assert [error.index for error in loader.errors] == [1, 3, 4, 5]
    assert (loader.stats()["errors"], loader.stats()["samples"]) == (4, 8)


@pytest.mark.filterwarnings("ignore:replaced")
def test_replacing_keeps_batches_whole_and_follows_the_seed(paths):
    [(images, _)] = indexed(paths, 12)
    for path in paths[:6]:
        path.unlink()
    loader = indexed(paths, 4, on_error="replace", seed=1)
    with pytest.warns(UserWarning, match="replaced"):
        batches = list(loader)
    for found, indices in batches:
        assert len(indices) == 4
        assert_same(found, images[indices])
    assert min(flat(indices for _, indices in batches)) >= 6
    assert [error.index for error in loader.errors] == list(range(6))
    assert_same(list(indexed(paths, 4, on_error="replace", seed=1, num_workers=0)), batches)
    other = indexed(paths, 4, on_error="replace", seed=2)
    assert flat(i for _, i in other) != flat(i for _, i in batches)


def test_replacing_raises_when_nothing_is_good(tmp_path):
    with pytest.raises(DataError, match="no good replacement"):
        list(indexed([tmp_path / "gone.jpg"] * 5, 2, on_error="replace"))


def test_the_first_thousand_faults_are_listed_and_all_are_counted(tmp_path, paths):
    loader = indexed([tmp_path / "gone.jpg"] * 1100 + paths[:1], 64, on_error="skip")
    with pytest.warns(UserWarning, match="skipped") as caught:
        assert len(list(loader)) == 1
    assert (len(loader.errors), loader.stats()["errors"], len(caught)) == (1000, 1100, 6)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_callables_exception_arrives_as_it_is_and_is_never_skipped(paths, workers):
    def broken(image):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine") as caught:
        list(Loader(paths, 4, num_workers=workers, transform=broken, on_error="skip"))
    assert caught.traceback[-1].name == "broken"


@pytest.mark.parametrize("hook", ["transform", "sample_transform", "collate_fn", "batch_transform"])
def test_a_stray_stop_iteration_does_not_end_the_epoch_in_silence(paths, hook):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Loader(paths, 4, **{hook: lambda *_: next(iter([]))}))
