"""`turboloader inspect` and `turboloader bench`."""

import json
import re

import h5py
import numpy as np
import PIL.Image
import pytest
import zarr
from helpers import encode, picture
from writers import example, npy_bytes, write_hdf5, write_tar, write_tfrecord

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
    assert printed.count("no (fallback)") == 2
    assert "fields='x'" in printed


def test_inspect_explains_an_unknown_file_without_a_traceback(tmp_path, capsys):
    (tmp_path / "notes").write_text("nothing of use")
    assert main(["inspect", str(tmp_path / "notes")]) == 1
    assert "in no known format" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_bench_races_each_format_against_its_usual_data_set(name, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("turboloader._cli.bench.command.usable_cpus", lambda: 1)
    monkeypatch.setattr("turboloader._cli.bench.contenders.around_cpu_count", lambda cpus: [])
    assert main(["bench", str(WRITERS[name](tmp_path)), "--rounds=1", "--epochs=2", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["samples"]) == (name, 12)
    assert report["results"][1]["name"].startswith("DataLoader with ")
    assert all(x["later_epochs_samples_per_second"]["median"] > 0 for x in report["results"])


@pytest.mark.slow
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


def inspected(path, capsys):
    assert main(["inspect", str(path), "--json"]) == 0
    report, scope = json.loads(capsys.readouterr().out), {}
    exec(report["code"] or "", scope)
    return report, scope.get("loader")


@pytest.mark.parametrize(
    ("groups", "pattern"),
    [
        (["data/demo_0", "data/demo_1", "data/demo_10"], "data/demo_*"),
        (["s1/trial_1", "s1/trial_2", "s2/trial_7"], "s*/trial_*"),
        (["runs/lift", "runs/pour", "runs/push"], "runs/*"),
    ],
)
def test_inspect_takes_all_episodes_beside_other_arrays(groups, pattern, tmp_path, capsys):
    arrays = {"mask/train": np.array([b"demo_0"]), "mask/valid": np.array([b"demo_1"])}
    for length, group in zip((5, 7, 4), groups, strict=True):
        arrays |= {f"{group}/{name}": ROWS[:length] for name in ("obs/x", "next_obs/x", "moves")}
    report, loader = inspected(write_hdf5(tmp_path / "a.h5", **arrays), capsys)
    assert f"groups={pattern!r}" in report["code"]
    assert [len(field) for field in next(iter(loader))] == [16] * 3


def test_inspect_proposes_steps_for_robomimic(tmp_path, capsys):
    arrays = {"mask/train": np.array([b"demo_0"])}
    for number, length in enumerate([5, 7]):
        own = {"actions": (7,), "obs/grip": (2,), "obs/view": (8, 9, 3), "rewards": ()}
        for name, shape in own.items():
            arrays[f"data/demo_{number}/{name}"] = np.zeros((length, *shape), "u1")
    _, loader = inspected(write_hdf5(tmp_path / "a.hdf5", **arrays), capsys)
    assert {name: each.shape[1:] for name, each in next(iter(loader)).items()} == {
        "obs/grip": (2, 2),
        "obs/view": (2, 3, 8, 9),
        "actions": (16, 7),
        "is_pad": (16,),
    }


@pytest.mark.filterwarnings("ignore:each compressed chunk")
def test_inspect_proposes_steps_for_diffusion_policy_and_counts_empty_episodes(tmp_path, capsys):
    store = zarr.open_group(path := tmp_path / "pusht.zarr")
    store.create_array("data/action", data=np.zeros((12, 2)))
    store.create_array("data/state", data=np.zeros((12, 5)))
    store.create_array("meta/episode_ends", data=np.array([2, 12]))
    report, loader = inspected(path, capsys)
    assert "'meta/episode_ends'" in report["code"]
    assert next(iter(loader))["is_pad"].logical_not().sum() == 3 + 55
    assert main(["inspect", str(path), "--margin", "1", "2"]) == 0
    assert "7 samples from 2 episodes, of which 1 have none" in capsys.readouterr().out


def test_inspect_takes_the_training_split_alone(tmp_path, capsys):
    arrays = {f"{split}/{name}": ROWS for split in ("test", "train") for name in "xy"}
    report, _ = inspected(write_hdf5(tmp_path / "a.h5", **arrays), capsys)
    assert "fields=['train/x', 'train/y']" in report["code"]


def test_inspect_leaves_out_times_whose_origins_differ(tmp_path, capsys):
    for n in range(2):
        with h5py.File(write_hdf5(tmp_path / f"{n}.nc", x=ROWS, time=np.arange(12)), "r+") as file:
            file["time"].attrs["units"] = f"days since 202{n}-01-01"
    assert next(iter(inspected(tmp_path, capsys)[1])).shape == (24, 10)


def ragged_tar(at):
    return write_tar(at / "a.tar", [(f"{n}.npy", npy_bytes(np.ones(n + 1))) for n in range(3)])


@pytest.mark.parametrize(
    ("write", "doubt"),
    [
        (
            lambda at: write_hdf5(
                at / "a.h5ad", **{"X/data": ROWS[0], "X/indices": ROWS[0], "X/indptr": [0, 10]}
            ),
            "X is a sparse matrix",
        ),
        (
            lambda at: write_hdf5(at / "a.h5", **{f"image_{n}": ROWS for n in range(20)}),
            "of its own",
        ),
        (lambda at: write_hdf5(at / "a.h5", **{f"{x}/y": ROWS for x in "abc"}), "of its own"),
        (
            lambda at: write_tar(at / "a.tar", [(f"v1.{n}.jpg", JPEG) for n in range(4)]),
            "of its own",
        ),
        (
            lambda at: write_tar(at / "a.tar", [("0.jpg", JPEG), ("0_mask.png", JPEG)]),
            "seem to be masks",
        ),
        (lambda at: [write_npy(at / f"{x}.npy") for x in "xy"] and at, "may be shards"),
        (ragged_tar, "first batch fails"),
    ],
)
def test_inspect_prints_no_line_that_may_be_wrong(write, doubt, tmp_path, capsys):
    assert main(["inspect", str(write(tmp_path))]) == 0
    printed = capsys.readouterr().out
    assert doubt in printed
    assert "Loader(" not in printed


def test_inspect_shows_the_classes(folder, capsys):
    assert main(["inspect", str(folder)]) == 0
    assert "3 classes, numbered from 0: class0, class1, class2" in capsys.readouterr().out


@pytest.mark.parametrize("labels", [4, 3])
def test_a_tar_in_which_no_sample_is_whole_is_bad(labels, tmp_path, capsys):
    members = [(f"images/{n}.jpg", JPEG) for n in range(4)]
    path = write_tar(tmp_path / "a.tar", members + [(f"y/{n}.cls", b"1") for n in range(labels)])
    for command in ("check", "inspect"):
        assert main([command, str(path)]) == 1
        assert "no sample is whole: none has both jpg, cls" in "".join(capsys.readouterr())
