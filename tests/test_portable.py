"""What every wheel must do, on its own architecture and Python. tools/test-wheel runs this.

It stands alone, and needs only what 32-bit ARM has: NumPy 1.24, Pillow 9.4, h5py 3.7, zarr 2.13.
"""

import concurrent.futures
import gzip
import hashlib
import io
import json
import os
import struct
import subprocess
import sys
import sysconfig
import tarfile
import wave

import h5py
import numcodecs
import numpy as np
import PIL.Image
import pytest
import zarr

import turboloader
from turboloader import (
    HDF5,
    Array,
    Arrays,
    Boxes,
    DataError,
    Image,
    ImageFiles,
    Loader,
    Raw,
    Windows,
)
from turboloader import transforms as T
from turboloader._cli import main

ROWS = np.arange(40 * 6, dtype="f4").reshape(40, 6)
FAR = 2**32 + 4096
SOUND = (
    T.Resample(16000, 8000)
    | T.MelSpectrogram(8000, 120, n_mels=10)
    | T.AmplitudeToDB()
    | T.TimeMasking(9)
    | T.FrequencyMasking(4)
)


def pixels(number, size=(75, 101)):
    y, x = np.indices(size, dtype=np.int64)
    planes = [x * 2 + y + number * 9, (x * y) // 7 + number, (x // 9 + y // 5) % 2 * 200 + x % 31]
    return (np.stack(planes, 2) % 256).astype(np.uint8)


def encode(number, file_format, **options):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels(number)).save(file, file_format, **options)
    return file.getvalue()


def read(dataset, **arguments):
    return np.concatenate(list(Loader(dataset, 7, output="numpy", **arguments)))


def digest(array):
    return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()[:12]


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record_header(length):
    return struct.pack("<Q", length) + masked_crc(struct.pack("<Q", length))


def record(row):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    payload = field(1, field(1, field(1, b"x") + field(2, field(2, field(1, row.tobytes())))))
    return record_header(len(payload)) + payload + masked_crc(payload)


def tar_member(name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    return member.tobuf() + content + bytes(-len(content) % 512)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    kinds = [
        ("JPEG", {}),
        ("JPEG", {"subsampling": 0, "quality": 95}),
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("WEBP", {"lossless": True}),
    ]
    for number, (file_format, options) in enumerate(kinds * 2):
        path = root / f"{number // 5}/{number}.{file_format.lower()}"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encode(number, file_format, **options))
    return root


def test_it_is_the_expected_build():
    info = turboloader.build_info()
    assert (
        info["simd"] in os.environ.get("TURBOLOADER_EXPECT_SIMD", "scalar avx2 avx512 neon").split()
    )
    if under := os.environ.get("TURBOLOADER_EXPECT_UNDER"):
        assert turboloader._core.__file__.startswith(under)
        assert {"jpeg", "png", "webp", "zstd", "lz4", "blosc"} <= set(info["codecs"])
        assert "libdeflate" in info["codecs"]["gzip"]


def test_images_decode_as_in_pillow(images, tmp_path):
    (tmp_path / "lossy.webp").write_bytes(encode(0, "WEBP"))
    paths = [*sorted(images.glob("*/*")), tmp_path / "lossy.webp"]
    for mode in ("RGB", "L"):
        expected = [np.atleast_3d(PIL.Image.open(path).convert(mode)) for path in paths]
        found = read(ImageFiles(paths), fields=Image("image", mode))
        np.testing.assert_array_equal(np.moveaxis(found, 1, 3), expected)
    assert read(images, fields="label").tolist() == [0] * 5 + [1] * 5


PINNED = {
    "Resize": (T.Resize(40), "189610c5c2b0"),
    "bicubic": (T.Resize((130, 47), "bicubic"), "8195f0fe94ec"),
    "nearest": (T.Resize((33, 150), "nearest"), "81c825085c29"),
    "CenterCrop": (T.CenterCrop((80, 50)), "764e24bbc37b"),
    "RandomCrop": (T.RandomCrop(48, 4, padding_mode="reflect"), "53f27a9bd45d"),
    "RandomResizedCrop": (T.RandomResizedCrop(64), "4ada2352b9c4"),
    "RandomHorizontalFlip": (T.RandomHorizontalFlip(), "ab46d4d977fa"),
    "RandomVerticalFlip": (T.RandomVerticalFlip(), "8cf76f6fb136"),
    "Pad": (T.Pad((1, 2, 3, 4), fill=(9, 8, 7)), "a6840eaf1209"),
    "Lambda": (T.RandomCrop(50) | T.Lambda(np.invert) | T.RandomCrop(40), "cd3af59c2ec8"),
    "lanczos": (T.Resize((50, 130), "lanczos"), "fc8d3260e2b5"),
    "RandomResize": (T.RandomResize(50, 90) | T.CenterCrop(50), "580ea02ee316"),
    "RandomRotation": (T.RandomRotation(180, "bicubic"), "02e335662435"),
    "RandomAffine": (T.RandomAffine(30, (0.1, 0.2), (0.5, 2), (0, 9, 0, 9)), "198a66cd110d"),
    "RandomPerspective": (T.RandomPerspective(), "679570767481"),
    "ColorJitter": (T.ColorJitter(0.5, 0.5, 0.5, 0.3), "c7bfbca4afb7"),
    "Grayscale": (T.Grayscale(), "2eeeeb0f3fed"),
    "RandomGrayscale": (T.RandomGrayscale(0.5), "6b880fd14e4f"),
    "RandomInvert": (T.RandomInvert(), "932c3395f576"),
    "RandomSolarize": (T.RandomSolarize(99), "16f2e92b6f5b"),
    "RandomPosterize": (T.RandomPosterize(3), "b5d51f0ecfb8"),
    "RandomAutocontrast": (T.RandomPosterize(3) | T.RandomAutocontrast(), "a6ffdd3cf135"),
    "RandomEqualize": (T.RandomEqualize(), "4f141769f3be"),
    "RandomAdjustSharpness": (T.RandomAdjustSharpness(3), "860f7d370a81"),
    "GaussianBlur": (T.GaussianBlur(9), "30dee89f9ba7"),
    "GaussianNoise": (T.GaussianNoise(), "d0e4789349f0"),
    "RandomErasing": (T.RandomErasing(value="random"), "6beb28bd5e06"),
    "RandAugment": (T.RandAugment(5, interpolation="bilinear"), "38f7db1f1317"),
    "TrivialAugmentWide": (T.TrivialAugmentWide(), "f746445461a9"),
    "AutoAugment": (T.AutoAugment(), "de4e868febf1"),
    "RandomApply": (T.RandomApply([T.ColorJitter(1), np.invert]), "477180af8ea2"),
    "RandomChoice": (T.RandomChoice([T.RandomInvert(), T.Grayscale(3)], [2, 1]), "2788c791d367"),
    "ScaleJitter": (T.ScaleJitter((60, 50)) | T.CenterCrop(50), "1039e2cefef3"),
    "RandomShortestSize": (T.RandomShortestSize([40, 90], 100) | T.CenterCrop(50), "f6b68d72c948"),
    "RandomZoomOut": (T.RandomZoomOut(114) | T.Resize((40, 40)), "ea6f9e6348d3"),
    "LetterBox": (T.LetterBox((50, 40)), "3e60a9771039"),
    "Mosaic": (T.RandomHorizontalFlip() | T.Mosaic(50, p=0.8), "8add8e461a30"),
    "RandomPhotometricDistort": (T.RandomPhotometricDistort(), "0596c186b372"),
    "GridMask": (T.GridMask((4, 30)), "b55ffa829a81"),
    "Views": (T.RandomCrop(60) | T.Views(T.RandomCrop(9), T.RandomCrop(9)), "0a5277308bf9"),
    "Compose": (
        T.Compose([T.Resize(90), T.RandomResizedCrop(32), T.RandomHorizontalFlip()]),
        "55e1ca28e88c",
    ),
}


@pytest.mark.parametrize("name", PINNED)
def test_order_draws_and_pixels_never_change(images, name):
    pipeline, expected = PINNED[name]
    [batch] = Loader(images, 10, True, seed=1, fields="image", transform=pipeline, output="numpy")
    assert digest(batch) == expected


def test_boxes_never_change():
    corners = np.tile([[2, 3, 30, 40], [20, 10, 60, 30]], (10, 1, 1))
    source = Arrays(x=np.stack([pixels(n) for n in range(10)]), boxes=corners)
    first = T.RandomIoUCrop() | T.RandomRotation(30) | T.ClampBoundingBoxes()
    recipe = first | T.SanitizeBoundingBoxes() | T.ConvertBoundingBoxFormat("xywh")
    fields = [Image("x", pad=0), Boxes("boxes", pad=0)]
    [batch] = Loader(source, 10, seed=1, fields=fields, transform=recipe, output="numpy")
    assert list(map(digest, batch)) == ["a235ccdd5688", "08afcb8d2478"]


def test_the_jpeg_index_changes_no_pixel(tmp_path, monkeypatch):
    monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "a.jpg").write_bytes(encode(3, "JPEG", quality=100, subsampling=0))
    loader = Loader([tmp_path / "a.jpg"], transform=T.CenterCrop(40), output="numpy")
    np.testing.assert_array_equal(list(loader), list(loader))
    assert loader.stats()["indexed_samples"] == 1


def test_mixing_never_changes():
    mix = T.RandomChoice([T.MixUp(alpha=0.2, num_classes=10), T.CutMix(num_classes=10)])
    source = Arrays(x=ROWS.reshape(10, 1, 4, 6), y=np.arange(10))
    batches = list(Loader(source, 2, seed=1, batch_transform=mix, output="numpy"))
    assert [digest([batch[name] for batch in batches]) for name in "xy"] == [
        "78493044d6ff",
        "28c2b019d3d6",
    ]


def test_masks_follow_their_images(tmp_path):
    PIL.Image.fromarray(pixels(0)[..., 0]).convert("P").save(path := tmp_path / "a.png")
    turn = T.RandomRotation(90) | T.RandomResizedCrop(30, interpolation="nearest")
    [(found, masks)] = Loader(
        ImageFiles([path] * 4, masks=[path] * 4), 4, transform=turn, output="numpy"
    )
    np.testing.assert_array_equal(masks, found[:, 0])


def test_every_transform_is_tested_here():
    others = {
        "ToTensor",
        "Normalize",
        "Transform",
        "InterpolationMode",
        "AutoAugmentPolicy",
        "MixUp",
        "CutMix",
        "RGB",
        "Pillow",
        "Albumentations",
        "RandomIoUCrop",
        "ClampBoundingBoxes",
        "SanitizeBoundingBoxes",
        "ConvertBoundingBoxFormat",
    }
    assert set(T.__all__) <= {*PINNED, *others, *(type(x).__name__ for x in SOUND.transforms)}


def test_sound_gives_the_same_bits_everywhere(tmp_path):
    with wave.open(str(path := tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 22050, 0, "NONE", ""))
        file.writeframes((np.arange(20_000, dtype="i8") ** 2 % 9973).astype("<i2").tobytes())
    field = turboloader.Audio("audio", 16000, seconds=0.2)
    assert digest(read([path] * 3, fields=field, transform=SOUND, seed=1)) == "298a7ae097ae"


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float16", 2e-3)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_normalised_values_are_as_expected(images, dtype, tolerance, channels_last):
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    levels = read(images, fields="image", transform=T.Resize(40))
    recipe = T.Resize(40) | T.ToTensor(dtype, channels_last) | T.Normalize(mean, std)
    found = read(images, fields="image", transform=recipe)
    expected = (levels / 255 - mean[:, None, None]) / std[:, None, None]
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_wide_pixels_are_transformed():
    wide = pixels(0).astype(np.uint16) * 257
    found = read(Arrays(x=wide[None]), transform=T.Resize(40) | T.RandomHorizontalFlip(1))
    np.testing.assert_allclose(found[0, ..., ::-1] / 257, T.Resize(40)(pixels(0)), atol=1.1)


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_hdf5(tmp_path, compression):
    options = {"chunks": (3, 4), "shuffle": True, "fletcher32": True} if compression else {}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=ROWS.astype(">f4"), compression=compression, **options)
        file["text"] = [f"é{n}" for n in range(40)]
        blobs = file.create_dataset("image", (40,), h5py.vlen_dtype(np.uint8))
        for row in range(40):
            blobs[row] = np.frombuffer(encode(0, "PNG"), np.uint8)
    source = HDF5(tmp_path / "a.h5", fields=["x", "text", Image("image")])
    [(x, text, image)] = loader = Loader(source, 40, output="numpy")
    assert (x.tolist(), text[39], loader.stats()["fallback_samples"]) == (ROWS.tolist(), "é39", 0)
    np.testing.assert_array_equal(image[39], pixels(0).transpose(2, 0, 1))


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_hdf5_falls_back_with_chunks_that_were_never_written(tmp_path):
    rows = np.random.default_rng(0).integers(2**16, size=(4, 2**16), dtype="i4")
    rows[2:] = 0  # The chunk before them is large enough to be tried as a bomb.
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"chunks": (2, 2**16), "scaleoffset": 0, "compression": 1}
        file.create_dataset("x", rows.shape, "i4", **options)[:2] = rows[:2]
        file.create_dataset("y", rows.shape, "i4", **options)
    np.testing.assert_array_equal(read(tmp_path / "a.h5", fields="x"), rows)
    assert not read(tmp_path / "a.h5", fields="y").any()


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
@pytest.mark.parametrize("codec", ["Blosc", "Zstd", "LZ4", "GZip", "Zlib", "BZ2"])
def test_zarr(tmp_path, codec):
    version = {} if zarr.__version__.startswith("2") else {"zarr_format": 2}
    options = {"chunks": (3, 4), "compressor": getattr(numcodecs, codec)(), **version}
    zarr.open_array(str(tmp_path / "a"), mode="w", shape=ROWS.shape, dtype="f4", **options)[:] = (
        ROWS
    )
    loader = Loader(tmp_path / "a", 40, "chunks", output="numpy")
    assert sorted(next(iter(loader)).tolist()) == ROWS.tolist()
    assert loader.stats()["fallback_samples"] == (40 if codec == "BZ2" else 0)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_records(tmp_path, compress):
    (tmp_path / "a").write_bytes(compress(b"".join(map(record, ROWS))))
    assert read(tmp_path / "a", fields="x").tolist() == ROWS.tolist()
    members = [
        tar_member(f"{n}.png", encode(n, "PNG")) + tar_member(f"{n}.json", b"[%d]" % n)
        for n in range(3)
    ]
    (tmp_path / "b").write_bytes(compress(b"".join(members) + bytes(1024)))
    [(found, notes)] = Loader(tmp_path / "b", 3, fields=["png", "json"], output="numpy")
    np.testing.assert_array_equal(np.moveaxis(found, 1, 3), [pixels(n) for n in range(3)])
    assert notes == [[0], [1], [2]]


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_arrays_and_windows(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(ROWS))
    for given in (tmp_path / "a.npy", np.load(tmp_path / "a.npy", mmap_mode="r"), ROWS):
        assert read(Windows(Arrays(x=given), 4)).tolist() == ROWS.reshape(10, 4, 6).tolist()
    assert read(Arrays(x=[[1], [2, 3]]), fields=Array("x", pad=9)).tolist() == [[1, 9], [2, 3]]


def test_offsets_past_4_gib(tmp_path):
    """The files are sparse."""

    def write(name, front, back):
        with open(tmp_path / name, "wb") as file:
            file.write(front)
            file.seek(FAR, os.SEEK_CUR)
            file.write(back)
        return tmp_path / name

    tokens = Windows(Arrays(x=Raw(write("raw", b"", b"\7" * 4096), "uint8")), 4096)
    assert read(tokens.subset([-1, 0])).sum(axis=1).tolist() == [7 * 4096, 0]

    huge = tarfile.TarInfo("0.bin")
    huge.size = FAR
    path = write("tar", huge.tobuf(), tar_member("0.cls", b"5") + bytes(1024))
    assert read(path, fields="cls").tolist() == [5]

    path = write("records", record_header(FAR), bytes(4) + record(ROWS[1]))
    assert turboloader.TFRecord(path, fields="x")[1].tolist() == ROWS[1].tolist()

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("gap", (FAR // 4096, 4096), "u1")[-1] = 3
        file.create_dataset("x", data=ROWS, chunks=(3, 6), compression="gzip")
    assert (tmp_path / "a.h5").stat().st_size > FAR
    assert read(tmp_path / "a.h5", fields="x").tolist() == ROWS.tolist()
    assert HDF5(tmp_path / "a.h5", fields="gap")[-1].tolist() == [3] * 4096


def test_ranks_resume():
    def build(world_size):
        source = Arrays(x=np.arange(5000))
        return Loader(source, 4, True, seed=0, rank=1, world_size=world_size, output="numpy")

    first, second = build(3), build(2)
    before = next(iter(first)).tolist()
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert [before, next(iter(second)).tolist()] == [
        [4285, 2083, 3894, 2253],
        [4310, 3164, 3256, 3448],
    ]


def test_bad_data_is_named(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(encode(0, "JPEG")[:900])
    with pytest.raises(DataError, match=r"cut\.jpg.*truncated"):
        read(tmp_path)


def test_many_threads_share_sources_and_callables(images):
    source = turboloader.open(images, "image")
    pipeline = T.RandomResizedCrop(16) | (lambda image: T.RandomCrop(9)(image))

    def epoch(workers):
        found = read(source, shuffle=True, seed=0, transform=pipeline, num_workers=workers)
        return digest(found), digest(source[3])

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(epoch, [0, 1, 4, 8] * 4))) == 1


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off():
    script = "import sys, turboloader; sys.exit(sys._is_gil_enabled())"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_command_gives_the_facts(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(tmp_path))
    assert main(["info"]) == 0
    printed, info = capsys.readouterr().out, turboloader.build_info()
    for fact in (info["version"], info["simd"], *info["codecs"].values(), "cpus", str(tmp_path)):
        assert fact in printed
    np.save(tmp_path / "a.npy", ROWS)
    assert main(["inspect", str(tmp_path / "a.npy")]) == 0
    assert "40 samples" in capsys.readouterr().out
