"""The samples in the manual run, and its links lead somewhere.

A page's samples run in order, among the files and names that they speak of. Of the shell samples,
those of our command run. The others install, benchmark, train, or are what CI itself runs.
"""

import ast
import contextlib
import doctest
import inspect
import re
import shlex
import shutil
import textwrap
import types
from pathlib import Path

import datasets
import helpers
import numpy as np
import pandas as pd
import pytest
import s3fs
import timm
import torch
import torchvision
import transformers
import zarr
from annotated import scenes, write_coco, write_yolo
from helpers import MEAN, STD, encode, picture, write
from recordings import write_lerobot, write_sound, write_video
from servers import WEED, seaweedfs
from torchvision.transforms import v2
from writers import example, framed, write_hdf5, write_tar

import turboloader
from turboloader import transforms as T
from turboloader._cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
JAX_PAGE = ROOT / "docs/guides/jax.md"
CONTRIBUTING = ROOT / "CONTRIBUTING.md"
SELF_CONTAINED = ("README", "index", "start/tutorial")  # Their samples take no name for granted.
JPEG = encode(picture((300, 260)), "JPEG")


def page_id(page):
    return str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/")


def samples(page):
    found = re.findall(r"^ *```(\w+)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(code)) for language, code in found]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mask = encode(picture((300, 260), mode="L").point(lambda level: level % 3), "PNG")
    for n in range(4):
        for folder in ("photos", "train", "imagenet/train", "camera", "PATH"):
            write(Path(folder, "ab"[n % 2], f"{n}.jpg"), JPEG)
        for images, masks in [("images", "masks"), ("voc/JPEGImages", "voc/SegmentationClass")]:
            write(Path(images, f"{n}.jpg"), JPEG)
            write(Path(masks, f"{n}.png"), mask)
    for name in ("train-0000.tar", "val.tar"):
        write_tar(Path(name), [("0.jpg", JPEG), ("0.cls", b"1")])
    for name in ("train.csv", "val.csv"):
        write(Path(name), b"file,species,caption\n0.jpg,cat,a\n1.jpg,dog,b\n")
    pets = datasets.Dataset.from_dict(
        {"image": [{"bytes": JPEG, "path": ""}] * 4, "label": [0, 1] * 2}
    )
    pets = pets.cast_column("image", datasets.Image())
    pets.to_parquet("data/train-0.parquet")
    pets.save_to_disk("pets")
    write_coco(tmp_path, made := scenes(4))[1].rename("instances.json")
    write_yolo(tmp_path / "yolo", made)
    Path("data.yaml").write_text("path: yolo\ntrain: images/train\n")
    objects = {"bbox": [[1, 2, 30, 40]], "category": [3]}
    pd.DataFrame({"image": [JPEG], "objects": [objects]}).to_parquet("objects.parquet")
    shutil.make_archive("photos", "zip", ".", "photos")
    write_hdf5("data.h5", x=np.ones((4, 3)), y=np.arange(4))
    np.save("labels.npy", np.arange(3000))
    np.arange(3000, dtype="u2").tofile("train.bin")
    zarr.save_array("scan.zarr", np.ones((64, 64, 128), "u1"))
    write_science()


def write_media():
    write_video(Path("kinetics/train/a/0.mp4"))
    write_sound(Path("speech/a/0.wav"))
    write_lerobot(Path("pusht"), 3)


def write_science():
    for name in ("web", "code", "books"):
        shutil.copy("train.bin", f"{name}.bin")
    frames, numbers = np.zeros((12, 96, 96, 3), "u1"), np.zeros((12, 3))
    stores = {
        "pusht": {"data/img": frames, "data/action": numbers, "meta/episode_ends": np.int64([12])},
        "era5": {"temperature": np.zeros((12, 13, 8, 5)), "2m_temperature": np.zeros((12, 8, 5))},
        "scans/0": dict.fromkeys(["0", "labels/organs/0"], np.ones((1, 48, 70, 70), "i2")),
    }
    for name, arrays in stores.items():
        for key, values in arrays.items():
            zarr.save_array(f"{name}.zarr", values, path=key)
    episode = dict.fromkeys(["obs/agentview_image", "obs/robot0_eye_in_hand_image"], frames)
    episode |= dict.fromkeys(["obs/robot0_eef_pos", "obs/robot0_eef_quat", "actions"], numbers)
    write_hdf5("lift.hdf5", **{f"data/demo_0/{name}": each for name, each in episode.items()})
    write_hdf5("cells.h5ad", **{"X": numbers, "obs/cell_type/codes": np.arange(12)})
    steps = {"is_first": [1, 0], "observation/image": [JPEG] * 2, "action": [0.5] * 14}
    record = example(**{f"steps/{name}": each for name, each in steps.items()})
    write(Path("bridge/bridge-train.tfrecord-00000-of-00001"), framed([record]))


@pytest.fixture
def services(request, files, tmp_path_factory, monkeypatch):
    """A GPU, a process group, and a bucket for the page that needs one."""
    request.getfixturevalue("emulated_gpu")
    if request.getfixturevalue("page").stem in ("video", "audio"):
        write_media()
    with contextlib.ExitStack() as stack:
        if request.getfixturevalue("page").stem == "remote":
            if not WEED.exists():
                pytest.skip("SeaweedFS is not installed")
            options = stack.enter_context(seaweedfs(tmp_path_factory.mktemp("s3")))
            for n in range(8):
                s3fs.S3FileSystem(**options).put("val.tar", f"bucket/train-{n:04}.tar")
            profile = "[profile research]\naws_access_key_id={key}\naws_secret_access_key={secret}"
            monkeypatch.setenv(
                "AWS_CONFIG_FILE", str(write(Path("aws"), profile.format(**options).encode()))
            )
            monkeypatch.setenv("AWS_ENDPOINT_URL", options["endpoint_url"])
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
        stack.callback(torch.distributed.destroy_process_group)
        yield


class Preset:
    """As in torchvision's references, which are no part of its package."""

    def __init__(self, crop_size):
        steps = torchvision.transforms
        self.transforms = steps.Compose([steps.RandomResizedCrop(crop_size), steps.ToTensor()])

    def __call__(self, image):
        return self.transforms(image)


def names():
    """What the samples take for granted."""
    recipe = T.RandomResizedCrop(224) | T.RandomHorizontalFlip() | T.ToTensor()
    args = transformers.TrainingArguments("out", use_cpu=True, report_to=[])
    vars(args).update(batch_size=2, workers=0, epochs=1)
    return {
        **{name: getattr(turboloader, name) for name in turboloader.__all__ if name != "open"},
        **{module.__name__: module for module in (turboloader, torch, torchvision, timm)},
        "T": T,
        "np": np,
        "v2": v2,
        "MEAN": MEAN,
        "STD": STD,
        **dict.fromkeys(["recipe", "weak", "strong"], recipe),
        "loader": turboloader.Loader("train", 2, transform=recipe),
        "args": args,
        "presets": types.SimpleNamespace(ClassificationPresetTrain=Preset),
        "train_dir": "train",
        "checkpoint": {"epoch": 0},
        "epochs": 1,
        "device": torch.device("cpu"),
        "features": np.ones((3000, 2)),
        "frame": pd.DataFrame({"path": ["images/0.jpg"], "x": [1.0], "y": [2.0]}),
        "model": torch.nn.Conv2d(3, 3, 1),
        "cross_entropy": torch.nn.functional.cross_entropy,
    }


def signatures(code):
    """Of a sample that shows them. Empty for any other."""
    with contextlib.suppress(SyntaxError, AttributeError):
        lines = re.sub(r"(?m)^(\w.*(?:\n +.*)*)", r"def \1: pass", code.replace(", ...)", ")"))
        return [x for x in ast.parse(lines).body if len(x.args.args) > len(x.args.defaults)]
    return []


def check_signature(shown):
    real = inspect.signature(getattr(turboloader, shown.name)).parameters
    scope = {}
    exec(ast.unparse(shown), scope)
    parameters = inspect.signature(scope[shown.name]).parameters
    assert list(parameters) == [name for name in real if name in parameters]
    for name, each in parameters.items():
        assert (each.kind, each.default) == (real[name].kind, real[name].default), name


def run_python(code, scope):
    """A pipeline or loader that a sample ends in is tried too, since making one does little."""
    *statements, last = ast.parse(code).body
    if isinstance(last, ast.Expr):
        last = ast.parse(f"_ = {ast.unparse(last)}").body[0]
    exec(compile(ast.Module([*statements, last], []), "<sample>", "exec"), scope)
    made = scope[last.targets[0].id] if isinstance(last, ast.Assign) else None
    if isinstance(made, T.Transform):
        made = turboloader.Loader("train", 2, transform=made)
    if isinstance(made, turboloader.Loader):
        list(made)


def run_command(line):
    words = shlex.split(re.sub(r" \[.*", "", line), comments=True)
    if words[:1] == ["turboloader"] and words[1] not in ("bench", "run"):
        assert main(words[1:]) == 0
    for word in words:
        assert not word.startswith(("tools/", "benchmarks/", "tests/", "examples/")) or any(
            ROOT.glob(word)
        )


def test_the_samples_for_jax_run_in_a_process_that_no_other_test_forks(files):
    prelude = "import numpy as np; from turboloader import Loader, transforms as T; MEAN = STD = 1"
    code = [prelude, *(code for _, code in samples(JAX_PAGE)), "list(loader)"]
    assert helpers.run_python("\n".join(code), env={"JAX_PLATFORMS": "cpu"}) == "(4, 224, 224, 3)\n"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [x for x in PAGES if x != JAX_PAGE], ids=page_id)
def test_the_samples_run(page, services, cache, patch_torch):
    scope = {} if page_id(page) in SELF_CONTAINED else names()
    for language, code in samples(page):
        if language == "python" and (shown := signatures(code)):
            for each in shown:
                check_signature(each)
        elif language == "python":
            run_python(code, scope)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, scope, page.name, None, 0)
            doctest.DebugRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                run_command(line)
        else:
            assert language == "text"


def test_the_samples_for_contributors_are_from_the_source():
    paths = [*(ROOT / "csrc").rglob("*.cpp"), *(ROOT / "turboloader").rglob("*.py")]
    source = " ".join(word for path in paths for word in path.read_text().split())
    assert len(samples(CONTRIBUTING)) >= 3
    for _, code in samples(CONTRIBUTING):
        assert " ".join(code.split()) in source


@pytest.mark.parametrize("page", [*PAGES, CONTRIBUTING], ids=page_id)
def test_links_and_paths_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-").lower() for x in titles]
    for path in re.findall(r"`([\w/]+/\w+\.(?:py|pyi|h|cpp|md|cmake))`", text):
        assert any((ROOT / top / path).exists() for top in ("", "csrc", "turboloader")), path
