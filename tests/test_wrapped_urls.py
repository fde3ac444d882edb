"""A URL inside a command or a chain is refused, and its secrets are not shown."""

import traceback
from pathlib import Path

import numpy as np
import pytest
from helpers import write
from writers import npy_bytes

import turboloader
from turboloader import Arrays, Raw
from turboloader._cli import main

SECRET = "sesame"
WRAPPED = [
    f"pipe:curl -s http://127.0.0.1:0/a.tar?token={SECRET}",
    f"pipe:curl -H 'Authorization: Bearer {SECRET}' 127.0.0.1:0/{{0..3}}.tar",
    f"curl -u me:{SECRET} http://127.0.0.1:0/a.tar",
    f"simplecache::http://me:{SECRET}@127.0.0.1:0/a.tar",
    f"filecache::ftp://me:{SECRET}@127.0.0.1:0/*.tar",
    f"zip://a.tar::http://127.0.0.1:0/a.zip?token={SECRET}",
    f"http://127.0.0.1:0/a.tar::http://me:{SECRET}@127.0.0.1:0/b.tar",
]
OPENERS = [
    turboloader.Loader,
    turboloader.WebDataset,
    turboloader.TFRecord,
    turboloader.HDF5,
    turboloader.Zarr,
    turboloader.ImageFiles,
    lambda path: Arrays(x=Raw(path, "u1")),
]


@pytest.mark.parametrize("url", WRAPPED)
def test_no_error_shows_the_secret(url, tmp_path):
    local = str(write(tmp_path / "a", b""))
    calls = [(opener, given) for opener in OPENERS for given in (url, [url], [local, url])]
    calls += [(turboloader.ImageFolder, url), (turboloader.open, Path(url))]
    for opener, given in calls:
        with pytest.raises(ValueError, match="give the URL alone") as raised:
            opener(given)
        assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert SECRET not in repr(Raw(url, "u1"))


@pytest.mark.parametrize("command", ["inspect", "check", "index", "preview", "bench"])
def test_no_command_shows_the_secret(command, capsys):
    for url in WRAPPED:
        assert main([command, url]) != 0
    with pytest.raises(SystemExit):
        main([command, *WRAPPED[0].split()])
    assert SECRET not in "".join(capsys.readouterr())


def test_a_file_whose_name_looks_like_a_command_is_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pipe:1.npy", npy_bytes(np.arange(3)))
    assert len(turboloader.open("pipe:1.npy")) == 3
