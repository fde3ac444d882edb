"""`turboloader inspect` and `turboloader bench`."""

import json
import re

import numpy as np
import PIL.Image
import pytest
import zarr
from helpers import encode, picture
from writers import example, write_hdf5, write_tar, write_tfrecord

from turboloader._cli import main

JPEG = encode(picture(), "JPEG")
ROWS = np.arange(120, dtype="f4").reshape(12, 10)


def write_zarr(path):
    zarr.save_group(str(path), x=ROWS, y=np.arange(12))
    return path


def write_npy(path):
    np.save(path, ROWS)
    return path


WRITERS = {
    "HDF5": lambda at: write_hdf5(at / "a.h5", x=ROWS, y=np.arange(12)),
    "Zarr": lambda at: write_zarr(at / "a.zarr"),
    "arrays": lambda at: write_npy(at / "a.npy"),
    "TFRecord": lambda at: write_tfrecord(
        at / "a", [example(ids=list(range(n + 1)), image=JPEG) for n in range(12)]
    ),
    "WebDataset": lambda at: write_tar(
        at / "a.tar", [x for n in range(12) for x in ((f"{n}.cls", b"1"), (f"{n}.jpg", JPEG))]
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_inspect_names_the_format_and_gives_a_line_that_runs(name, tmp_path, capsys):
    assert main(["inspect", str(WRITERS[name](tmp_path))]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith(f"{name}: 12 samples")
    scope = {}
    exec(printed[printed.index("from turboloader") :], scope)
    [batch] = scope["loader"]
    first = batch[0] if isinstance(batch, tuple) else batch
    assert first.shape == ((12, 3, 224, 224) if name in ("TFRecord", "WebDataset") else (12, 10))


def test_inspect_tells_how_each_field_is_stored(tmp_path, capsys):
    options = {"chunks": (6, 10), "compression": "gzip"}
    assert main(["inspect", str(write_hdf5(tmp_path / "a.h5", options, x=ROWS)), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["fields"] == [
        {
            "name": "x",
            "samples": 12,
            "shape": [10],
            "type": "float32",
            "chunks": [6, 10],
            "codec": "gzip",
            "native": True,
        }
    ]
    assert "shuffle='chunks'" in report["code"]

    path = write_hdf5(tmp_path / "b.h5", {"scaleoffset": 0}, x=np.arange(9), short=np.arange(2))
    assert main(["inspect", str(path)]) == 0
    printed = capsys.readouterr().out
    assert printed.count("no (fall-back)") == 2
    assert "fields='x'" in printed


def test_inspect_explains_an_unknown_file_without_a_traceback(tmp_path, capsys):
    (tmp_path / "notes").write_text("nothing of use")
    assert main(["inspect", str(tmp_path / "notes")]) == 1
    assert "in no known format" in capsys.readouterr().err


@pytest.mark.parametrize("name", WRITERS)
def test_bench_races_each_format_against_its_usual_data_set(name, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("turboloader._cli.bench.command.usable_cpus", lambda: 1)
    monkeypatch.setattr("turboloader._cli.bench.contenders.around_cpu_count", lambda cpus: [])
    assert main(["bench", str(WRITERS[name](tmp_path)), "--rounds=1", "--epochs=2", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["samples"]) == (name, 12)
    assert report["results"][1]["name"].startswith("DataLoader with ")
    assert all(x["later_epochs_samples_per_second"]["median"] > 0 for x in report["results"])


def test_bench_reports_both_loaders_on_generated_photos(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("turboloader._cli.bench.command.usable_cpus", lambda: 1)
    files = ["--json", str(tmp_path / "out.json"), "--plot", str(tmp_path / "out.png")]
    assert (
        main(["bench", "--samples=12", "--batch-size=5", "--rounds=1", "--epochs=2", *files]) == 0
    )
    printed = capsys.readouterr().out
    assert "12 generated photo-like JPEGs" in printed
    assert re.search(r"turboloader runs at [\d.]+x torch DataLoader", printed)
    ours, theirs = json.loads((tmp_path / "out.json").read_text())["results"]
    tuning = theirs["samples_per_second_by_workers"]
    assert str(theirs["workers"]) == max(tuning, key=tuning.get)
    for result in (ours, theirs):
        assert result["later_epochs_samples_per_second"]["median"] > 0
        assert result["peak_pss_added_bytes"] > 5 * 3 * 224 * 224 * 4
    assert PIL.Image.open(tmp_path / "out.png").width > 500


def test_bench_explains_a_bad_path_or_file_without_a_traceback(tmp_path, capsys):
    assert main(["bench", str(tmp_path / "missing")]) == 1
    assert "missing" in capsys.readouterr().err
    (tmp_path / "empty.jpg").touch()
    assert main(["bench", str(tmp_path)]) == 1
    assert "empty.jpg" in capsys.readouterr().err


def test_inspect_sees_numbered_groups_and_stray_members(tmp_path, capsys):
    demos = {f"data/demo_{n}/x": np.arange(n + 1) for n in range(3)}
    members = [("README.md", b""), ("0.cls", b"0"), ("1.cls", b"1")]
    for path, samples, option in [
        (write_hdf5(tmp_path / "a.h5", **demos), 6, "groups='data/demo_*'"),
        (write_tar(tmp_path / "a.tar", members), 2, "missing='drop'"),
    ]:
        assert main(["inspect", str(path), "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert (report["samples"], option in report["code"]) == (samples, True)
