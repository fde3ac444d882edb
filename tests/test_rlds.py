"""`Steps` within the records of a TFRecord."""

import gzip
import json
import pickle
import zlib

import numpy as np
import pytest
from helpers import assert_same, chw, encode, picture
from writers import assert_equal, batches, example, read_all, sequence_example, write_tfrecord

from turboloader import Array, DataError, Image, Padding, Stack, Steps, TFRecord
from turboloader import transforms as T
from turboloader._cli import main

LENGTHS = [4, 1, 6, 3]
ENDS = np.cumsum(LENGTHS)
FRAMES = [picture((20, 16), seed) for seed in range(ENDS[-1])]
PIXELS = np.array(list(map(chw, FRAMES)))
ACTIONS = np.arange(ENDS[-1] * 6, dtype="f4").reshape(-1, 2, 3)
DEPTHS = ACTIONS[:, 0].astype("u2")
EPISODES = [range(end - length, end) for end, length in zip(ENDS, LENGTHS, strict=True)]


def rows(at):
    return np.array([np.clip(np.add(t, at), x[0], x[-1]) for x in EPISODES for t in x])


def episode(number):
    steps = EPISODES[number]
    features = {
        "steps/is_first": [t == steps[0] for t in steps] * np.ones(1, int),
        "steps/action": ACTIONS[steps].ravel(),
        "steps/observation/image": [encode(FRAMES[t], "PNG") for t in steps],
        "steps/observation/depth": [zlib.compress(DEPTHS[t].tobytes()) for t in steps],
        "steps/instruction": [f"tâche {number}".encode()] * len(steps),
        "episode_metadata/id": 100 + number,
        "episode_metadata/tags": [b"real", b"%d" % number],
    }
    return example(**features)


def tensor(dtype, *shape, **more):
    return {"tensor": {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}, **more}}


def nested(**features):
    return {"featuresDict": {"features": features}}


@pytest.fixture(params=[bytes, gzip.compress])
def folder(request, tmp_path):
    for shard, numbers in enumerate([[0, 1, 2], [3]]):
        path = tmp_path / f"robot-train.tfrecord-{shard:05}-of-00002"
        write_tfrecord(path, map(episode, numbers), request.param)
    observation = nested(
        image={"image": {"dtype": "uint8"}}, depth=tensor("uint16", 3, encoding="zlib")
    )
    step = nested(
        is_first=tensor("bool"),
        action=tensor("float32", 2, 3),
        instruction={"text": {}},
        observation=observation,
    )
    described = nested(steps={"sequence": {"feature": step, "length": "-1"}})
    (tmp_path / "features.json").write_text(json.dumps(described))
    return tmp_path


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_a_record_is_an_episode(folder):
    fields = {
        "image": Image("steps/observation/image", at=[-1, 0], pad="edge"),
        "action": Array("steps/action", at=range(3), pad="edge"),
        "depth": "steps/observation/depth",
        "is_first": "steps/is_first",
        "task": "steps/instruction",
        "id": "episode_metadata/id",
        "tags": "episode_metadata/tags",
        "is_pad": Padding(range(3)),
    }
    numbers = np.repeat(range(4), LENGTHS)
    expected = {
        "image": PIXELS[rows([-1, 0])],
        "action": ACTIONS[rows(range(3))],
        "depth": DEPTHS,
        "is_first": rows(-1) == rows(0),
        "task": [f"tâche {number}" for number in numbers],
        "id": 100 + numbers,
        "tags": [[b"real", b"%d" % number] for number in numbers],
        "is_pad": rows(range(3)) != rows(0)[:, None] + range(3),
    }
    steps = Steps(TFRecord(folder), fields=fields)
    for each in (steps, pickle.loads(pickle.dumps(steps))):
        assert_same(batches(each, 14, num_workers=2), [expected])


def test_without_a_description_a_step_s_numbers_are_flat(folder):
    (folder / "features.json").unlink()
    steps = Steps(TFRecord(folder), fields=Stack(["steps/action", "steps/is_first"], dtype="f4"))
    assert_equal(read_all(steps), np.c_[ACTIONS.reshape(-1, 6), rows(-1) == rows(0)])


def test_a_subset_picks_episodes(folder):
    steps = Steps(
        TFRecord(folder).subset([3, 0]), margin=(0, 1), fields=Array("steps/action", at=1)
    )
    assert_equal(read_all(steps), ACTIONS[[12, 13, 1, 2, 3]])


def test_a_whole_record_has_its_frames_and_its_shapes(folder):
    records = TFRecord(folder, fields=[Image("steps/observation/image"), "steps/action"])
    found = batches(records, 1, transform=T.CenterCrop(8))
    assert_same(found, [(PIXELS[x][None, ..., 4:12, 6:14], ACTIONS[x][None]) for x in EPISODES])


def test_the_lists_of_a_sequence_example_are_its_steps(tmp_path):
    payloads = [
        sequence_example(
            {"label": number},
            frame=[encode(FRAMES[t], "PNG") for t in steps],
            action=[ACTIONS[t, 0] for t in steps],
        )
        for number, steps in enumerate(EPISODES)
    ]
    fields = [Image("frame", at=[0, 1], pad="edge"), Array("action", at=-1, pad="edge"), "label"]
    steps = Steps(TFRecord(write_tfrecord(tmp_path / "a.tfrecord", payloads)), fields=fields)
    expected = (PIXELS[rows([0, 1])], ACTIONS[rows(-1), 0], np.repeat(range(4), LENGTHS))
    assert_same(batches(steps, 14), [expected])


def test_records_can_be_the_steps_of_given_spans(tmp_path):
    path = write_tfrecord(tmp_path / "a.tfrecord", [example(x=n) for n in range(5)])
    steps = Steps(TFRecord(path), [[0, 2], [2, 5]], fields=Array("x", at=1, pad=-1))
    assert read_all(steps).tolist() == [1, -1, 3, 4, -1]
    with pytest.raises(ValueError, match="episodes="):
        Steps(TFRecord(path))


def test_faults_name_the_record_and_the_step(tmp_path):
    good = encode(FRAMES[0], "PNG")
    payloads = [
        example(**{"steps/is_first": [1, 0], "steps/image": images, "steps/x": numbers})
        for images, numbers in [([good, good], [1.0, 2.0]), ([good, b"no image"], [1.0])]
    ]
    records = TFRecord(write_tfrecord(tmp_path / "a.tfrecord", payloads))
    with pytest.raises(DataError, match=r"a\.tfrecord.*record 1 at byte \d+, step 1"):
        batches(Steps(records, fields=Image("steps/image", at=[0, 1], pad="edge")))
    with pytest.raises(DataError, match=r"a\.tfrecord.*record \d.*'steps/x'"):
        batches(Steps(records, fields="steps/x"))


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_inspect_proposes_steps(folder, capsys):
    assert main(["inspect", str(folder), "--json"]) == 0
    exec(json.loads(capsys.readouterr().out)["code"], scope := {})
    batch = next(iter(scope["loader"]))
    assert batch["steps/observation/image"].shape == (14, 2, 3, 16, 20)
    assert batch["steps/action"].shape == (14, 16, 2, 3)

    (folder / "features.json").unlink()
    assert main(["inspect", str(folder)]) == 0
    assert "Image('steps/observation/image', at=" in capsys.readouterr().out
