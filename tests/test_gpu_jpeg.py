"""The GPU decodes JPEGs to the CPU's pixels, and leaves it those that it cannot."""

import numpy as np
import PIL.Image
import pytest
from crc32c import crc32c
from gpus import check_like_cpu, to_cpu
from helpers import TRAIN, encode, picture, write
from writers import write_tar

from turboloader import DataError, Image, ImageFiles, Loader, build_info
from turboloader import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore:.*Pillow", "ignore:skipped", "ignore:replaced")

CROP = T.RandomCrop(33, pad_if_needed=True)


def jpeg(seed, size=(203, 121), mode="RGB", **options):
    return encode(picture(size, seed, mode), "JPEG", **{"quality": 97, **options})


def files_of(folder, contents):
    return [write(folder / f"{n}.jpg", content) for n, content in enumerate(contents)]


@pytest.mark.slow
def test_photos(any_gpu, photos, cache):
    stats = check_like_cpu(photos, 64, 2, transform=T.RandomResizedCrop(224) | T.ToTensor())
    assert stats["gpu_decoded_samples"] > 0.95 * 2 * len(photos)
    assert stats["indexed_samples"] > 0.95 * len(photos)
    check_like_cpu(photos, 1)


@pytest.mark.slow
def test_other_peoples_files(any_gpu, public_data):
    files = [path for path in (public_data / "formats/jpeg").rglob("*") if path.is_file()]
    source = ImageFiles(sorted(files))
    assert check_like_cpu(source, 1, on_error="skip")["gpu_decoded_samples"] > 25
    check_like_cpu(source, 16, 3, transform=CROP, on_error="skip")
    check_like_cpu(source, fields=Image("image", "L", exif=True), transform=CROP, on_error="skip")


@pytest.mark.parametrize(
    "options",
    [
        {"subsampling": 0},
        {"subsampling": 1},
        {"subsampling": 2, "optimize": True},
        {"subsampling": 2, "restart_marker_blocks": 3},
        {"subsampling": 0, "restart_marker_rows": 1},
        {"mode": "L", "size": (400, 121)},
        {"subsampling": 0, "keep_rgb": True},
        {"quality": 30, "size": (900, 300)},
        {"quality": 100, "size": (3000, 3), "subsampling": 2},
    ],
    ids=str,
)
def test_each_kind_of_file_whole_and_in_crops(any_gpu, tmp_path, options):
    files = files_of(tmp_path, [jpeg(seed, **options) for seed in range(3)])
    for mode in ("RGB", "L"):
        assert check_like_cpu(files, fields=Image("image", mode))["gpu_decoded_samples"] == 3
    assert check_like_cpu(files * 40, 64, transform=CROP)["gpu_decoded_samples"] == 120


def test_the_rest_are_decoded_on_the_cpu_into_the_same_batch(any_gpu, tmp_path):
    turned = PIL.Image.Exif()
    turned[0x0112] = 6
    others = [
        jpeg(1, progressive=True),
        jpeg(2, mode="CMYK"),
        jpeg(3, size=(20, 20)),
        jpeg(4, exif=turned),
        jpeg(5, size=(900, 700)),
        *(encode(picture(), kind) for kind in ("PNG", "BMP")),
    ]
    files = files_of(tmp_path, [*others, jpeg(6, size=(80, 50), subsampling=0, quality=100)])
    fields = Image("image", exif=True, draft=True)
    stats = check_like_cpu(files, fields=fields, transform=T.Resize((40, 40)))
    assert (stats["gpu_decoded_samples"], stats["fallback_samples"]) == (1, 1)
    stats = check_like_cpu(files, fields=Image("image", "RGBA"), transform=CROP)
    assert stats["split"]["image"]["cpu"] == ["read", "decode"]


def damaged(seed):
    """Some in the header, and most in the scan."""
    rng = np.random.default_rng(seed)
    options = [{}, {"subsampling": 0}, {"restart_marker_blocks": 5}, {"quality": 60}][seed % 4]
    content = bytearray(jpeg(seed % 5, **options))
    if seed % 13 == 0:
        return bytes(content[: rng.integers(len(content))])
    for at in rng.integers(2, 640 if seed % 3 == 0 else len(content), 1 + seed % 2):
        content[at] = rng.integers(256)
    return bytes(content)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_damaged_files_behave_as_on_the_cpu(any_gpu, tmp_path, cache, on_error):
    files = ImageFiles(files_of(tmp_path, map(damaged, range(400))))
    arguments = {"on_error": on_error, "max_sample_bytes": 2**21}
    stats = check_like_cpu(files, 50, 2, transform=T.Resize((121, 203), "nearest"), **arguments)
    assert stats["errors"] > 50
    assert 200 < stats["gpu_decoded_samples"] < stats["samples"] - 50
    check_like_cpu(files, 50, transform=CROP, **arguments)
    with pytest.raises(DataError, match=r"0\.jpg"):
        list(Loader(files, 8, transform=CROP, device="cuda"))


@pytest.mark.skipif("avx" not in build_info()["simd"], reason="ARM's overflows are others")
def test_coefficients_that_overflow_do_so_as_on_the_cpu(any_gpu, tmp_path):
    rng = np.random.default_rng(0)
    stripes = np.repeat(rng.integers(256, size=(1, 200, 3), dtype=np.uint8), 120, 0)
    contents = []
    for image in (picture((200, 120)), PIL.Image.fromarray(stripes)):
        content = bytearray(encode(image, "JPEG", quality=100, subsampling=0))
        table = content.index(b"\xff\xdb") + 5
        for least in (0, 100, 250):
            content[table : table + 64] = rng.integers(least, 256, 64, np.uint8).tobytes()
            contents.append(bytes(content))
    assert check_like_cpu(files_of(tmp_path, contents))["gpu_decoded_samples"] == 6


def test_the_index_and_the_cache_change_no_pixel(any_gpu, tmp_path, cache, monkeypatch):
    tar = write_tar(tmp_path / "a.tar", [(f"{n}.jpg", jpeg(n)) for n in range(12)])
    stats = check_like_cpu(tar, epochs=2, fields="jpg", transform=TRAIN, cache_bytes=400_000)
    assert stats["cached_samples"] > 0
    assert stats["gpu_decoded_samples"] == 24 - 2 * stats["cached_samples"] > 0
    monkeypatch.setenv("TURBOLOADER_JPEG_INDEX", "0")
    stats = check_like_cpu(tar, fields="jpg", transform=TRAIN)
    assert (stats["gpu_decoded_samples"], stats["indexed_samples"]) == (12, 0)


def test_a_forged_index_gives_wrong_pixels_at_worst(any_gpu, tmp_path, cache, monkeypatch):
    files = files_of(tmp_path, [jpeg(0, restart_marker_blocks=7)])
    [expected] = to_cpu(list(Loader(files, device="cuda")))
    [notes], [keys] = cache.glob("*/*.notes"), cache.glob("*/*.keys")
    record, rng = bytearray(notes.read_bytes()), np.random.default_rng(0)
    for attempt in range(10):
        points = np.frombuffer(record, np.uint64, offset=28).copy()
        last = int(points[-1] % 2**28) * (attempt + 1) // 10
        points = np.sort(rng.integers(last, size=len(points), dtype=np.uint64))
        record[28:] = (points | rng.integers(2**36, size=len(points), dtype=np.uint64) << 28).data
        record[:4] = crc32c(bytes(record[4:])).to_bytes(4, "little")
        write(tmp_path / str(attempt) / notes.relative_to(cache), record)
        write(tmp_path / str(attempt) / keys.relative_to(cache), keys.read_bytes())
        monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(tmp_path / str(attempt)))
        loader = Loader(files, device="cuda")
        [found] = to_cpu(list(loader))
        assert loader.stats()["indexed_samples"] == 1
        assert found.shape == expected.shape
        assert not found.equal(expected)
