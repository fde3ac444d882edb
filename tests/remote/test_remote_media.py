import pytest
from helpers import assert_same
from recordings import write_lerobot, write_sound, write_video
from servers import HttpServer
from writers import batches

from turboloader import Audio, Frames, LeRobot, Video


@pytest.fixture
def url(tmp_path):
    server = HttpServer(tmp_path)
    server.lists_folders = False
    yield server.url
    server.close()


def test_clips_frames_and_crops_equal_those_from_disk(tmp_path, url):
    write_video(tmp_path / "a.mp4")
    for name in ("a.wav", "a.flac"):
        write_sound(tmp_path / name)
    crop = Audio("audio", 8000, 0.5)
    for name, field in [("a.mp4", Video("video", 4)), ("a.wav", crop), ("a.flac", crop)]:
        remote, local = ([f"{top}/{name}"] * 3 for top in (url, tmp_path))
        assert_same(batches(remote, fields=field, seed=0), batches(local, fields=field, seed=0))
    assert_same(batches(Frames(f"{url}/a.mp4")), batches(Frames(tmp_path / "a.mp4")))


@pytest.mark.parametrize("version", [2, 3])
def test_lerobot_needs_no_listing(tmp_path, url, version):
    write_lerobot(tmp_path / "robot", version)
    assert_same(batches(LeRobot(f"{url}/robot")), batches(LeRobot(tmp_path / "robot")))
