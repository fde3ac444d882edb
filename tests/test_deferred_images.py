"""A deferred image cannot be told from Pillow's own."""

import copy
import io
import pickle
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import PIL.ImageFile
import pytest
from deferring import assert_recorded, assert_unseen, described, jpeg, opened, outcome, run
from helpers import encode, picture, write
from PIL import ImageChops, ImageDraw, ImageFilter, ImageOps, ImageStat
from PIL.Image import Resampling, Transpose

PHOTO, GREY = jpeg(), jpeg((300, 200), mode="L")
BOX = (31, 17, 160, 111)

RECORDED = {
    "convert to RGB": lambda x: x.convert("RGB"),
    "convert to L": lambda x: x.convert("L"),
    "convert there and back": lambda x: x.convert("L").convert("RGB"),
    "convert after a crop": lambda x: x.crop(BOX).convert("L").convert("RGB"),
    "copy": lambda x: x.copy(),
    "crop": lambda x: x.crop(BOX),
    "crop by halves": lambda x: x.crop((0.5, 1.5, 20.5, 31.5)),
    "crop beyond the edges": lambda x: x.crop((-5, -9, 400, 20)),
    "flip": lambda x: ImageOps.flip(ImageOps.mirror(x.crop(BOX))).transpose(Transpose.ROTATE_180),
    "resize": lambda x: x.resize((64, 48)),
    "resize twice": lambda x: x.resize((90, 300)).resize([17, 20], Resampling.BILINEAR),
    "resize to NumPy's numbers": lambda x: x.resize(np.array([64, 48]), resample=2),
    "resize a box": lambda x: x.resize((40, 30), box=(3.3, 7, 150.25, 99), reducing_gap=3),
    "fit": lambda x: ImageOps.fit(x, (50, 70), centering=(0.2, 0.7)),
    "expand": lambda x: ImageOps.expand(ImageOps.expand(x, (1, 2), "teal"), (0, 3, 9, 1), 200),
    **{x.name: lambda im, x=x: im.crop(BOX).transpose(x) for x in Transpose},
    "exif_transpose": ImageOps.exif_transpose,
    "load": lambda x: (x.load(), x)[1],
    **{
        f"resize by {x.name}": lambda im, x=x: im.crop(BOX).resize((50, 120), x)
        for x in map(Resampling, range(6))
    },
}


@pytest.mark.parametrize("data", [PHOTO, GREY])
@pytest.mark.parametrize("name", RECORDED)
def test_recorded_calls_make_no_pixels_and_give_pillows(name, data):
    assert_recorded(RECORDED[name], data)


def drawn_on(image):
    ImageDraw.Draw(image).line((0, 0, 50, 40), "white", 3)
    return image


def pasted_into(image):
    (canvas := PIL.Image.new(image.mode, (300, 300))).paste(image, (3, 4))
    return canvas


def with_pixel_set(image):
    access = image.load()
    access[3, 4] = access[20, 30]
    return image


def thumbnail_of(image):
    image.thumbnail((80, 80))
    return image


def with_palette(image):
    (image := image.convert("L").resize((90, 70))).putpalette(bytes(range(255, -1, -1)) * 3)
    return image.resize((31, 20)), image.convert("RGB"), image.getpalette(), encode(image, "PNG")


UNKNOWN = {
    "putpalette": with_palette,
    "np.array": np.array,
    "np.asarray": np.asarray,
    "draw": drawn_on,
    "paste": pasted_into,
    "pixel access": with_pixel_set,
    "getpixel": lambda x: x.getpixel((5, 6)),
    "thumbnail": thumbnail_of,
    "median": lambda x: x.filter(ImageFilter.MedianFilter()),
    "difference": lambda x: ImageChops.difference(x, ImageOps.mirror(x)),
    "statistics": lambda x: ImageStat.Stat(x).mean,
    "split": lambda x: x.split(),
    "RGBA": lambda x: x.convert("RGBA").resize((9, 9)),
    "palette": lambda x: x.convert("P"),
    "other bytes": lambda x: x.tobytes("raw", "BGR"),
    "save": lambda x: encode(x, "PNG"),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "copy module": lambda x: (copy.copy(x), copy.deepcopy(x)),
    "equality": lambda x: (x == x.copy(), x == ImageOps.flip(x)),
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_any_other_call_gets_real_pixels(name):
    assert_unseen(lambda: UNKNOWN[name](opened(PHOTO).crop(BOX)))
    assert_unseen(lambda: UNKNOWN[name](opened(PHOTO)), is_deferred=None)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.crop((9, 0, 3, 5)),
        lambda x: x.crop((3, 3, 3, 3)),
        lambda x: x.crop((500, 500, 510, 510)),
        lambda x: x.crop((0, 0, 5)),
        lambda x: x.crop((0, 0, float("nan"), 5)),
        lambda x: x.crop((0, 0, 30000, 30000)),
        lambda x: x.resize((0, 4)),
        lambda x: x.resize((4.0, 4)),
        lambda x: x.resize(4),
        lambda x: x.resize((4, 4), 99),
        lambda x: x.resize((4, 4), 2.0),
        lambda x: x.resize((4, 4), box=(0, 0, 999, 9)),
        lambda x: x.resize((4, 4), reducing_gap=0.5),
        lambda x: x.resize((4, 4), colour=1),
        lambda x: x.resize((4, 4), box=[0, 0, 9, 9]),
        lambda x: x.resize((4, 4), box=(3, 3, 3, 3)),
        lambda x: x.resize((4, 4), reducing_gap=2),
        lambda x: x.crop((0, 0, 1, 150)).resize((4, 9)),
        lambda x: x.transpose(9),
        lambda x: ImageOps.expand(x, -3),
        lambda x: ImageOps.expand(x, (1, 2, 3)),
        lambda x: ImageOps.expand(x, 2, (1, 2)),
        lambda x: ImageOps.expand(x, 2, "no colour"),
        lambda x: x.convert("rgb"),
    ],
)
def test_odd_arguments_get_pillows_result_or_error(call):
    assert_unseen(lambda: call(opened(PHOTO).convert("RGB")), is_deferred=None)


def random_chain(image, rng):
    for _ in range(rng.randrange(1, 7)):
        width, height = image.size
        left, top = rng.randrange(-3, width), rng.randrange(-3, height)
        box = (left, top, rng.randint(left + 1, width + 3), rng.randint(top + 1, height + 3))
        size = rng.randint(1, 250), rng.randint(1, 250)
        method, arguments = rng.choice(
            [
                ("crop", [box]),
                ("resize", [size, rng.randrange(6)]),
                ("transpose", [rng.choice(list(Transpose))]),
                ("convert", [rng.choice(["L", "RGB"])]),
            ]
        )
        yield (image := getattr(image, method)(*arguments))


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_random_chains_of_calls_give_pillows_pixels_at_every_link(subsampling):
    data = jpeg((203, 131), subsampling=subsampling)
    for seed in range(40):
        assert_unseen(lambda seed=seed: list(random_chain(opened(data), random.Random(seed)))[::-1])


@pytest.mark.parametrize(
    "data",
    [
        jpeg((12, 9)),
        jpeg(progressive=True),
        jpeg(restart_marker_blocks=3),
        jpeg(mode="CMYK"),
        jpeg(keep_rgb=True),
        PHOTO + b"a trailer",
        encode(picture(), "PNG"),
        encode(picture(mode="P"), "GIF"),
        encode(picture(), "WEBP"),
        encode(picture(), "MPO", save_all=True, append_images=[picture(seed=1)]),
    ],
)
def test_the_core_resizes_images_of_any_format(data):
    assert_unseen(lambda: opened(data).convert("RGB").crop((1, 1, 11, 8)).resize((90, 70)))


def test_the_first_of_several_pictures_is_deferred_and_the_others_follow():
    data = encode(
        picture((200, 150)), "MPO", save_all=True, append_images=[picture(seed=1)], quality=98
    )

    def load():
        first = (image := opened(data)).crop(BOX)
        image.seek(1)
        second = image.copy()
        image.seek(0)
        return first, second, image.copy()

    assert_unseen(load)
    assert_recorded(RECORDED["crop"], data)


def test_a_damaged_file_raises_pillows_error_from_the_same_call():
    def attempt(data):
        image = opened(data)
        converted = outcome(lambda: image.convert("RGB").size)
        return converted, outcome(lambda: image.crop((0, 0, 9, 9)))

    start, rng = PHOTO.index(b"\xff\xda") + 20, random.Random(0)
    cut = [PHOTO[:end] for end in (start, len(PHOTO) // 2, len(PHOTO) - 40)]
    for data in cut:
        assert assert_unseen(lambda data=data: attempt(data), False)[0][0] is OSError
    for at in (rng.randrange(len(PHOTO) - 4) for _ in range(60)):
        data = (
            PHOTO[:at] + rng.choice([b"\xff\xd9", b"\xff\xc4", rng.randbytes(2)]) + PHOTO[at + 2 :]
        )
        assert_unseen(lambda data=data: (attempt(data), opened(data).convert("RGB")), None)


def test_truncated_files_load_if_pillow_is_told_to_load_them(monkeypatch):
    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    expected = assert_unseen(lambda: opened(PHOTO[:9000]).resize((20, 20)))
    assert expected[2] == (20, 20)


def test_files_streams_and_zip_members_may_close_before_the_pixels_are_made(tmp_path):
    path = write(tmp_path / "a.jpg", PHOTO)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "a.jpg")

    def load():
        with PIL.Image.open(path) as image:
            own_file, by_path = image.fp, image.convert("RGB")
            assert own_file.closed
        with open(path, "rb") as file:
            by_file = PIL.Image.open(file).convert("RGB")
            assert not file.closed
        with zipfile.ZipFile(tmp_path / "a.zip") as archive, archive.open("a.jpg") as member:
            by_member = PIL.Image.open(member).convert("RGB")
        buffer = io.BytesIO(PHOTO)
        (by_buffer := PIL.Image.open(buffer)).load()
        buffer.getbuffer()[:] = bytes(len(PHOTO))
        return image, by_path, by_file, by_member, by_buffer

    assert len({each[-1] for each in assert_unseen(load)}) == 1


def test_a_closed_image_refuses_work_but_what_was_made_from_it_lives_on(tmp_path):
    def load():
        with PIL.Image.open(write(tmp_path / "a.jpg", PHOTO)) as never_loaded:
            pass
        image = opened(PHOTO)
        part = image.crop(BOX)
        image.close()
        calls = (image.load, image.copy, image.tobytes, never_loaded.copy)
        return part, [outcome(call) for call in calls]

    _, errors = assert_unseen(load)
    assert errors[:3] == [[ValueError, "Operation on closed image"]] * 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_attributes_and_exif_are_pillows(orientation, tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    path = write(tmp_path / "a.jpg", jpeg(exif=exif, dpi=(300, 300), comment="hello"))

    def load():
        (image := PIL.Image.open(path)).load()
        upright = ImageOps.exif_transpose(image)
        seen = [
            (type(x), x.format, getattr(x, "filename", None), x.info.copy(), dict(x.getexif()))
            for x in (image, image.convert("RGB"), upright)
        ]
        ImageOps.exif_transpose(image, in_place=True)
        return seen, image.tile, image.fp, image.draft("L", (9, 9)), upright, image

    assert_unseen(load)


@pytest.mark.parametrize("mode", ["RGB", "L", None])
def test_draft_and_verify_are_pillows(mode):
    def load():
        (image := opened(PHOTO)).draft(mode, (40, 30))
        (verified := opened(PHOTO)).verify()
        return image.convert("RGB"), outcome(verified.load)

    assert assert_unseen(load, is_deferred=False)[0][2] == (50, 38)


def test_drawing_on_an_image_changes_no_other():
    def load():
        image = opened(PHOTO)
        before, twin = image.crop((0, 0, 60, 60)), image.copy()
        after = drawn_on(image).crop((0, 0, 60, 60))
        array = np.array(twin)
        array[:] = 0
        ordinary = picture((90, 70))
        resized = ordinary.resize((30, 30))
        return before, after, twin, resized, drawn_on(ordinary)

    before, after, *_ = assert_unseen(load)
    assert before != after


def test_another_thread_can_use_a_deferred_image_and_defers_none_itself():
    def load(work):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(*work()).result()

    assert_unseen(lambda: load(lambda: (UNKNOWN["pixel access"], opened(PHOTO).crop(BOX))))
    assert_unseen(lambda: load(lambda: (RECORDED["resize"], RECORDED["load"](opened(PHOTO)))))
    assert_unseen(lambda: load(lambda: (lambda: opened(PHOTO).resize((9, 9)),)), False)


def test_an_image_that_leaves_the_loader_is_an_ordinary_one():
    image, _ = run(lambda: opened(PHOTO).crop(BOX))
    expected = opened(PHOTO).crop(BOX)
    assert vars(image).keys() == vars(expected).keys()
    assert described(drawn_on(image)) == described(drawn_on(expected))
