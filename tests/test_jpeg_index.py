"""The index of entry points changes no pixel, whatever becomes of its files."""

import io
import os

import numpy as np
import PIL.Image
import pytest
from helpers import assert_same, encode, picture, pillow_pixels, run_python, write
from writers import write_hdf5_blobs, write_tar

from turboloader import Image, ImageFiles, Loader
from turboloader import transforms as T
from turboloader._cli import main

CROP = T.RandomResizedCrop(24)


def jpeg(seed, **options):
    return encode(picture((200, 120), seed), "JPEG", **{"quality": 95, **options})


def write_jpegs(root, seeds):
    return [write(root / f"{seed}.jpg", jpeg(seed, subsampling=seed % 3)) for seed in seeds]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_jpegs(tmp_path_factory.mktemp("jpegs"), range(40))


def read(dataset, **arguments):
    """The batches, and how many samples came through the index."""
    loader = Loader(dataset, 8, seed=0, output="numpy", **{"transform": CROP, **arguments})
    return list(loader), loader.stats()["indexed_samples"]


def without_index(monkeypatch, dataset):
    with monkeypatch.context() as patch:
        patch.setenv("TURBOLOADER_JPEG_INDEX", "0")
        batches, indexed = read(dataset)
    assert indexed == 0
    return batches


def stored(cache):
    return sorted(cache.glob("jpeg-v1/*"))


def size_of(paths):
    return sum(path.stat().st_size for path in paths)


@pytest.mark.filterwarnings("ignore:.*Pillow", "ignore:skipped")
def test_every_public_jpeg_has_pillows_pixels_with_and_without_it(public_data, photos, cache):
    files = [*photos, *(p for p in (public_data / "formats/jpeg").rglob("*") if p.is_file())]
    files = [path for path in files if path.read_bytes().startswith(b"\xff\xd8")]
    crop = T.RandomCrop(90, pad_if_needed=True)
    for transform in (crop, crop, None):
        loader = Loader(
            ImageFiles(files), None, transform=transform, seed=0, output="numpy", on_error="skip"
        )
        found = list(loader)
        if transform is None:
            assert loader.stats()["indexed_samples"] > 200
            good = [path for path in files if str(path) not in {x.path for x in loader.errors}]
            for path, image in zip(good, found, strict=True):
                assert np.array_equal(np.moveaxis(image, 0, 2), pillow_pixels(path)), path
        elif loader.stats()["indexed_samples"] < 10:
            first = found
        else:
            assert_same(found, first)
    assert 0.02 < size_of(stored(cache)) / size_of(files) <= 0.03


def test_it_is_built_by_reading_and_serves_any_source_and_later_runs(
    paths, tmp_path, cache, monkeypatch
):
    expected = without_index(monkeypatch, paths)
    assert not stored(cache)
    assert_same(read(paths), (expected, 0))
    blobs = [path.read_bytes() for path in paths]
    tar = write_tar(tmp_path / "a.tar", [(f"{n}.jpg", blob) for n, blob in enumerate(blobs)])
    assert_same(read(tar, fields="jpg"), (expected, 40))
    assert_same(
        read(write_hdf5_blobs(tmp_path / "a.h5", blobs), fields=Image("image")), (expected, 40)
    )
    script = """
        import sys, turboloader
        loader = turboloader.Loader(sys.argv[1], output="numpy")
        print(len(list(loader)), loader.stats()["indexed_samples"])
    """
    assert run_python(script, paths[0].parent) == "40 40\n"


def test_ranks_that_run_together_share_it(paths, cache):
    script = """
        import multiprocessing, sys, turboloader
        together = multiprocessing.Barrier(2)
        def rank(number):
            shard = {"rank": number, "world_size": 2, "seed": 0, "output": "numpy"}
            loader = turboloader.Loader(sys.argv[1], 4, True, **shard)
            for epoch in range(2):
                together.wait(60)
                list(loader)
            sys.exit(loader.stats()["indexed_samples"])
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=rank, args=(n,)) for n in (0, 1)]
        [each.start() for each in ranks]
        print([each.join() or each.exitcode for each in ranks])
    """
    assert run_python(script, paths[0].parent) == "[20, 20]\n"


def test_a_changed_file_is_indexed_anew_even_with_its_size_and_time(tmp_path, cache, monkeypatch):
    path = write(tmp_path / "a.jpg", jpeg(1).ljust(30000, b"\0"))
    read([path])
    status = path.stat()
    write(path, jpeg(2).ljust(30000, b"\0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    expected = without_index(monkeypatch, [path])
    assert_same([read([path]), read([path])], [(expected, 0), (expected, 1)])


def flipped(content):
    return bytes(byte ^ (n % 97 == 50) for n, byte in enumerate(content))


@pytest.mark.parametrize("suffix", [".keys", ".notes"])
@pytest.mark.parametrize(
    "damage", [flipped, lambda x: x[: len(x) // 2 + 3], lambda x: b"torn" + x, lambda x: None]
)
def test_damage_to_it_costs_only_time_and_is_mended(
    paths, cache, tmp_path, monkeypatch, suffix, damage
):
    expected, _ = read(paths)
    for path in stored(cache):
        content = damage(path.read_bytes()) if path.suffix == suffix else path.read_bytes()
        if content is not None:
            write(tmp_path / "jpeg-v1" / path.name, content)
    monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(tmp_path))  # As for a process that is new.
    assert_same(read(paths)[0], expected)
    assert_same(read(paths), (expected, 40))


def test_a_folder_that_cannot_be_written_costs_only_time(paths, tmp_path, monkeypatch, capsys):
    expected = without_index(monkeypatch, paths)
    monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(write(tmp_path / "file", b"") / "cache"))
    assert_same([read(paths), read(paths)], [(expected, 0)] * 2)
    assert main(["index", str(paths[0].parent)]) == 1
    assert "full or read-only" in capsys.readouterr().err


def test_a_disk_that_fills_up_costs_only_time(paths, cache):
    expected = run_python(
        """
        import hashlib, resource, sys, turboloader
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        for _ in range(2):
            loader = turboloader.Loader(sys.argv[1], 40, output="numpy")
            print(hashlib.sha256(next(iter(loader))).hexdigest(), loader.stats()["indexed_samples"])
        """,
        paths[0].parent,
    ).split()
    assert expected[0] == expected[2]
    assert 0 < int(expected[3]) < 40
    assert_same(read(paths)[0], read(paths)[0])
    assert read(paths)[1] == 40


def test_the_least_used_make_room_but_a_data_set_does_not_push_itself_out(
    paths, tmp_path, cache, monkeypatch
):
    read(paths)
    limit = int(1.4 * size_of(stored(cache)))
    main(["cache", "clear"])
    monkeypatch.setenv("TURBOLOADER_JPEG_INDEX_BYTES", str(limit))
    others = write_jpegs(tmp_path, range(100, 140))
    for dataset in (paths, others):
        read(dataset)
        assert read(dataset)[1] == 40
        assert size_of(stored(cache)) <= limit
    for _ in range(3):
        _, indexed = read(paths + others, shuffle=True)
        assert size_of(stored(cache)) <= limit
    assert 40 < indexed < 60


def test_two_loaders_in_turn_do_not_push_each_other_out(paths, cache, monkeypatch):
    read(paths)
    limit = int(0.8 * size_of(stored(cache)))
    monkeypatch.setenv("TURBOLOADER_JPEG_INDEX_BYTES", "0")
    read([write(cache / "new.jpg", jpeg(999))])
    assert read(paths)[1] == 40
    main(["cache", "clear"])

    monkeypatch.setenv("TURBOLOADER_JPEG_INDEX_BYTES", str(limit))
    loaders = [Loader(part, transform=CROP) for part in (paths[:28], paths[28:])]
    for loader in loaders * 3:
        list(loader)
    assert sum(loader.stats()["indexed_samples"] for loader in loaders) >= 2 * 26


def test_unusual_files_are_left_to_libjpeg(tmp_path, cache):
    whole = jpeg(0)
    cmyk = encode(picture((200, 120)).convert("CMYK"), "JPEG", quality=95)
    for content, is_indexed in [
        (jpeg(0, restart_marker_blocks=7), True),
        (encode(picture((300, 120), mode="L"), "JPEG", quality=95), True),
        (jpeg(0, progressive=True), True),
        (jpeg(0, progressive=True, restart_marker_blocks=7), False),
        (cmyk, False),
        (whole[:-2] + b"spare" + whole[-2:], False),
        (whole[:-900] + whole[-2:], False),
    ]:
        path = write(tmp_path / "a.jpg", content)
        for expected in (0, is_indexed):
            [[found]], indexed = read([path], transform=None)
            assert_same(np.moveaxis(found, 0, 2), pillow_pixels(io.BytesIO(content)))
            assert indexed == expected


def test_the_commands_build_show_and_clear_it(paths, cache, capsys):
    mine = write(cache / "indexes/mine.txt", b"not the loader's")

    def say(*arguments):
        assert main(list(arguments)) == 0
        return capsys.readouterr()

    said = say("index", str(paths[0].parent))
    assert "40 images indexed now" in said.out
    assert "40 of 40" in said.err
    assert read(paths)[1] == 40
    assert "0 images indexed now, 40 samples before" in say("index", str(paths[0].parent)).out
    assert "40 entries" in say("cache").out
    say("cache", "clear")
    assert [path for path in cache.rglob("*") if path.is_file()] == [mine]
    assert [read(paths)[1], read(paths)[1]] == [0, 40]


@pytest.mark.parametrize("name", ["TURBOLOADER_JPEG_INDEX", "TURBOLOADER_JPEG_INDEX_BYTES"])
def test_a_bad_setting_is_refused_at_construction(paths, monkeypatch, name):
    monkeypatch.setenv(name, "lots")
    with pytest.raises(ValueError, match=f"{name} must be"):
        Loader(paths)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    root, image = tmp_path_factory.mktemp("large"), picture((1203, 900))
    turned = PIL.Image.Exif()
    turned[0x0112] = 7
    options = [{}, {"subsampling": 0}, {"progressive": True}, {"exif": turned}]
    contents = [encode(image, "JPEG", quality=90, **each) for each in options]
    contents.append(encode(image.crop((0, 0, 1200, 900)), "JPEG", quality=90, exif=turned))
    return [write(root / f"{n}.jpg", content) for n, content in enumerate(contents)]


def test_a_draft_shows_the_same_crop_and_ignores_both_caches(large, cache):
    def load(draft, **arguments):
        steps = T.RandomHorizontalFlip() | T.RandomVerticalFlip() | T.RandomResizedCrop(64)
        fields = Image("image", exif=True, draft=draft)
        loader = Loader(
            large * 4, 20, fields=fields, transform=steps, seed=0, output="numpy", **arguments
        )
        return next(iter(loader)).astype(int), loader.stats()["cached_samples"]

    found, expected = load(True)[0], load(False)[0]
    assert_same(load(True, cache_bytes=10**9), (found, 0))
    difference = abs(found - expected).mean((1, 2, 3))
    assert (difference > 0).tolist() == [True, True, True, False, True] * 4  # 1,203 does not halve.
    shifted = abs(expected[..., 1:] - expected[..., :-1]).mean()
    assert difference.max() < shifted / 3


def test_a_draft_is_pillows_and_is_taken_only_where_enough_pixels_remain(large):
    def load(path, draft, transform):
        return read([path], fields=Image("image", draft=draft), transform=transform)[0][0][0]

    image = PIL.Image.open(large[4])
    image.draft("RGB", (300, 225))
    assert_same(np.moveaxis(load(large[4], True, T.Resize((225, 300))), 0, 2), np.asarray(image))
    for transform in (None, T.Resize(451), T.CenterCrop(50), T.Resize(50, "nearest")):
        assert_same(load(large[0], True, transform), load(large[0], False, transform))
