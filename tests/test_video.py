import functools
import itertools
import json
import os
import pickle
import resource
import shutil

import numpy as np
import pandas as pd
import pytest
from gpus import check_like_cpu
from helpers import TRAIN, assert_same, run_python, write, write_image
from recordings import HEIGHT, WIDTH, decoded_video, ffmpeg, write_lerobot, write_sound, write_video
from torchvision.transforms import v2
from writers import assert_equal, batches, read_all, write_tar

import turboloader
from turboloader import Array, DataError, Frames, Image, LeRobot, Loader, Steps, Table, Video
from turboloader import transforms as T
from turboloader._cli import main

X264 = "-c:v libx264 -x264-params keyint=12:bframes=3:b-adapt=0:scenecut=0"
X265 = "-c:v libx265 -x265-params keyint=12:bframes=3:b-adapt=0:scenecut=0:log-level=none"
MPEG4 = "-c:v mpeg4 -g 12 -bf 2 -q:v 3"
ENCODINGS = [
    *((suffix, X264) for suffix in ("mp4", "mkv", "avi", "ts")),
    *((suffix, f"{X264}:open-gop=1") for suffix in ("mp4", "ts")),
    *((suffix, X265) for suffix in ("mp4", "mkv", "ts")),
    *((suffix, MPEG4) for suffix in ("mp4", "avi")),
    ("mp4", "-c:v libx264 -x264-params keyint=12:intra-refresh=1"),
    ("mp4", f"{X264} -vf select=gt(mod(n\\,5)\\,1) -vsync vfr"),
    ("avi", "-c:v rawvideo -pix_fmt bgr24"),
    ("avi", "-c:v utvideo"),
    ("mov", "-c:v qtrle -pix_fmt rgb24"),
    ("webm", "-c:v libvpx-vp9 -g 12"),
    ("mp4", "-c:v libaom-av1 -g 12 -cpu-used 8"),
    ("mkv", "-c:v libaom-av1 -g 12 -cpu-used 8"),
    ("mp4", f"{X264} -colorspace bt709"),
    ("mp4", f"{X264} -colorspace bt2020nc"),
    ("mp4", f"{X264} -pix_fmt yuvj420p"),
    ("webm", "-c:v libvpx-vp9 -colorspace bt709 -color_range pc"),
    ("mkv", f"{MPEG4} -colorspace bt709"),
]


def assert_close(found, expected):
    """Releases of FFmpeg differ a little in how they convert colours."""
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).max() <= 3


def clip(path, *arguments, **options):
    return read_all([path], fields=Video("video", *arguments, **options))[0]


def check_every_frame(path, size=(HEIGHT, WIDTH)):
    expected = decoded_video(path, size)
    assert_close(found := read_all(Frames(path), num_workers=2), expected)
    assert_equal(clip(path, len(expected)), found)
    assert_equal(clip(path, 4, 5, start=2), found[2:18:5])


@pytest.mark.parametrize(("suffix", "options"), ENCODINGS)
def test_frame_n_is_frame_n_of_a_full_decode(tmp_path, by_pyav, suffix, options):
    check_every_frame(path := write_video(tmp_path / f"a.{suffix}", options))
    assert_equal(by_pyav(clip, path, 5, 4, start=1), clip(path, 5, 4, start=1))


@pytest.mark.skipif("CI" not in os.environ, reason="other builds may lack FFmpeg's headers")
def test_the_core_has_the_headers_of_the_ffmpeg_in_av(capsys):
    assert main(["info"]) == 0
    assert "through the core" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        *itertools.product(["mp4", "mkv"], [X264, f"{X264}:open-gop=1", X265]),
        ("ts", X264),
        ("ts", X265),
    ],
)
def test_a_video_that_was_cut_without_encoding(tmp_path, options, suffix):
    whole = write_video(tmp_path / "whole.mp4", options, 60)
    ffmpeg("-ss", 0.7, "-i", whole, "-c", "copy", cut := tmp_path / f"cut.{suffix}")
    check_every_frame(cut)


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_frames_come_upright(tmp_path, angle):
    options = f"-c copy -metadata:s:v rotate={angle}".split()
    ffmpeg("-i", write_video(tmp_path / "a.mp4"), *options, path := tmp_path / "turned.mp4")
    check_every_frame(path, (HEIGHT, WIDTH) if angle == 180 else (WIDTH, HEIGHT))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = write_video(tmp_path_factory.mktemp("video") / "a.mp4", f"{X264} -movflags faststart")
    return path, read_all(Frames(path))


@pytest.mark.parametrize(
    ("arguments", "numbers"),
    [
        ({"frames": 3, "stride": 4, "start": "center"}, [15, 19, 23]),
        ({"frames": 4, "start": "spread"}, [0, 13, 26, 39]),
        ({"frames": 4, "fps": 10, "start": 1}, [1, 3, 6, 8]),
        ({"frames": 3, "fps": 50, "start": 39, "pad": "edge"}, [39, 39, 39]),
        ({"frames": 3, "stride": 30, "pad": "edge"}, [0, 30, 39]),
        ({"frames": 2, "stride": 39}, [0, 39]),
    ],
)
def test_which_frames_make_a_clip(video, arguments, numbers):
    assert_equal(clip(video[0], **arguments), video[1][numbers])


def test_starts_cover_all_places_and_follow_the_seed(video):
    source = turboloader.open([video[0]] * 40, Video("video", 2, 36))
    found = read_all(source, seed=1, num_workers=0)
    assert {each.tobytes() for each in found} == {video[1][[n, n + 36]].tobytes() for n in range(4)}
    assert_equal(read_all(pickle.loads(pickle.dumps(source)), seed=1, num_workers=3), found)
    assert_equal(read_all(source, seed=1, rank=1, world_size=2), found[1::2])
    assert len({source[0].tobytes() for _ in range(30)}) > 1


def test_frames_share_their_draws_on_the_cpu_and_a_gpu(video, any_gpu):
    source = turboloader.open([video[0]] * 3, Video("video", 3, start=39, pad="edge"))
    found = read_all(source, transform=TRAIN)
    assert_equal(found, found[:, [0, 0, 0]])
    check_like_cpu(source, 2, fields=Video("video", 4, 2), transform=TRAIN)


def test_a_step_that_needs_the_whole_clip_is_refused(video):
    with pytest.raises(ValueError, match="one frame at a time"):
        Loader([video[0]], fields=Video("video", 8), transform=v2.UniformTemporalSubsample(4))


def test_folders_archives_and_tables_hold_videos(video, tmp_path):
    for name in ("run/a.mp4", "walk/b.MP4"):
        write(tmp_path / "videos" / name, data := video[0].read_bytes())
    [(clips, labels)] = batches(tmp_path / "videos")
    assert (clips.shape, labels.tolist()) == ((2, 16, 3, HEIGHT, WIDTH), [0, 1])
    write_image(tmp_path / "videos/run/thumbnail.jpg")
    with pytest.warns(UserWarning, match="walk"), pytest.raises(ValueError, match="2 videos"):
        turboloader.open(tmp_path / "videos")
    pd.DataFrame({"video": [data]}).to_parquet(tmp_path / "a.parquet")
    for source in (
        tmp_path / "videos",
        shutil.make_archive(tmp_path / "videos", "zip", tmp_path / "videos"),
        write_tar(tmp_path / "a.tar", [("0.video", data)]),
        tmp_path / "a.parquet",
        Table(pd.DataFrame({"video": ["run/a.mp4"]}), tmp_path / "videos"),
    ):
        assert_equal(read_all(source, fields=Video("video", 2, start=7))[0], video[1][7:9])


def test_steps_go_over_the_frames_of_each_file(video):
    steps = Steps(Frames([video[0]] * 2), fields=Image("image", at=[-1, 0], pad="edge"))
    expected = video[1][np.maximum(np.arange(40)[:, None] + [-1, 0], 0)]
    assert_equal(read_all(steps, transform=T.CenterCrop(HEIGHT))[40:], expected[..., 16:-16])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"frames": 41}, "40 frames.*pad='edge'"), ({"start": 40}, "no frame 40")],
)
def test_a_clip_beyond_its_video_is_bad(video, arguments, message):
    with pytest.raises(DataError, match=rf"a\.mp4.*{message}"):
        clip(video[0], **arguments)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("mp4", X264), ("mp4", "-movflags faststart"), ("mkv", X264), ("avi", MPEG4)],
)
def test_a_cut_file_is_bad(tmp_path, suffix, options):
    path = write_video(tmp_path / f"a.{suffix}", options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(DataError, match=rf"a\.{suffix}.*(cut|truncated)"):
        clip(path, 1, start=0)


def test_a_damaged_packet_is_named(video, tmp_path, by_pyav):
    data = bytearray(video[0].read_bytes())
    data[-600:-300] = b"\xff" * 300
    assert_equal(clip(path := write(tmp_path / "a.mp4", data), 8, start=0), video[1][:8])
    for read in (clip, functools.partial(by_pyav, clip)):
        with pytest.raises(DataError, match=r"a\.mp4.*frame \d+.*damaged"):
            read(path, 40)


def test_a_file_without_video_is_bad_and_a_playlist_is_not_followed(video, tmp_path):
    sound = write_sound(tmp_path / "a.wav").read_bytes()
    playlist = f"ffconcat version 1.0\nfile {video[0].name}\n".encode()
    for content, message in [(sound, "no video stream"), (playlist, "another kind"), (b"", "cut")]:
        with pytest.raises(DataError, match=message):
            read_all(write_tar(tmp_path / "a.tar", [("0.mp4", content)]), fields=Video("mp4"))


@pytest.mark.parametrize("version", [2, 3])
def test_lerobot_joins_frames_to_rows(tmp_path, version):
    frames = write_lerobot(tmp_path, version)
    fields = [Image("observation.image", at=[-1, 0], pad="edge"), Array("action", at=1, pad=-1)]
    steps = pickle.loads(pickle.dumps(Steps(turboloader.open(tmp_path), fields=fields)))
    [(images, actions)] = batches(steps, 18)
    rows = np.arange(18)
    assert_close(images, frames[np.c_[rows - ~np.isin(rows, [0, 5, 14]), rows]])
    assert_same(actions[:, 0], np.where(np.isin(rows, [4, 13, 17]), -1.0, rows + 1))
    assert read_all(tmp_path, fields="task") == ["push"] * 5 + ["pull"] * 9 + ["push"] * 4


def test_lerobot_refuses_what_does_not_fit_its_metadata(tmp_path):
    write_lerobot(tmp_path, 2)
    write_video(next(tmp_path.glob("videos/*/*/*001.mp4")), count=8)
    with pytest.raises(DataError, match=r"001\.mp4, episode 1, step 8.*no frame at second 0.32"):
        batches(LeRobot(tmp_path))
    episodes = tmp_path / "meta/episodes.jsonl"
    episodes.write_text(episodes.read_text().replace("9", "8"))
    with pytest.raises(DataError, match="18 rows, but its episodes 17 steps"):
        LeRobot(tmp_path)


@pytest.mark.parametrize("kind", ["video", "audio", "LeRobot"])
def test_the_commands_know_them(tmp_path, capsys, kind):
    root = tmp_path / "data"
    if kind == "LeRobot":
        write_lerobot(root, 3)
        path = next(root.rglob("*.mp4"))
    else:
        path = write_video(root / "a/0.mp4") if kind == "video" else write_sound(root / "a/0.flac")
    assert main(["inspect", str(root), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    exec(report["code"], scope := {})
    assert report["format"] == kind
    assert isinstance(scope["loader"], Loader)
    assert list(scope["loader"])
    assert main(["preview", str(root), "-o", str(tmp_path / "grid.png")]) == 0
    assert main(["index", str(root)]) == main(["check", str(root)]) == 0
    path.write_bytes(path.read_bytes()[:-900])
    assert main(["check", str(root)]) == 1
    assert path.name in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("write_file", "name"), [(write_video, "0.mp4"), (write_sound, "0.flac")])
def test_bench_races_the_usual_decoders(tmp_path, capsys, monkeypatch, write_file, name):
    monkeypatch.setattr("turboloader._cli.bench.command.usable_cpus", lambda: 1)
    write_file(tmp_path / "a" / name)
    assert main(["bench", str(tmp_path), "--rounds=1", "--epochs=2", "--json"]) == 0
    _, peer = json.loads(capsys.readouterr().out)["results"]
    assert peer["name"] in ("DataLoader with torchcodec", "DataLoader with soundfile")
    assert peer["later_epochs_samples_per_second"]["median"] > 0


@pytest.mark.slow
def test_memory_stays_flat_over_ten_thousand_clips(video):
    script = """
        import sys
        from pathlib import Path
        from turboloader import Loader, Video

        loader = Loader([sys.argv[1]] * 1000, 8, fields=Video("video", 2), output="numpy")
        for _ in range(11):
            sum(map(len, loader))
            print(Path("/proc/self/statm").read_text().split()[1])
    """
    first, *_, last = map(int, run_python(script, video[0]).split())
    assert (last - first) * resource.getpagesize() < 2**24
