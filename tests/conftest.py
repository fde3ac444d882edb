import os
from pathlib import Path

import pytest
from helpers import write_image
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

# No client may look for credentials, or for a cloud, beyond this machine.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = (
    "1"  # Otherwise its import asks PyPI for its latest version.
)


def pytest_make_parametrize_id(val, argname):
    """Keeps bytes out of a test's name. They may hold the time, as gzip's do, and the processes of
    a parallel run must agree on the names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["TURBOLOADER_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache folder, for this test alone."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def accelerate():
    import accelerate

    yield accelerate
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


@pytest.fixture
def patch_torch(monkeypatch):
    """`turboloader.patch_torch`, whose effects end with the test."""
    from torch.utils.data import DataLoader

    import turboloader

    monkeypatch.setattr(DataLoader, "__iter__", DataLoader.__iter__)
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    yield turboloader.patch_torch
    if "stats" in vars(DataLoader):
        del DataLoader.stats


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("TURBOLOADER_TEST_DATA"):
        pytest.skip("TURBOLOADER_TEST_DATA does not name the folder of public test data")
    return Path(os.environ["TURBOLOADER_TEST_DATA"])


@pytest.fixture(scope="session")
def photos(public_data):
    paths = sorted(path for path in (public_data / "photos").rglob("*") if path.is_file())
    assert paths
    return paths


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """21 images of different sizes, in three classes. Never change it."""
    root = tmp_path_factory.mktemp("folder")
    for i in range(21):
        suffix = ["jpg", "png", "jpg"][i % 3]
        write_image(root / f"class{i // 7}" / f"{i:02}.{suffix}", (90 + 5 * i, 140 - 3 * i), seed=i)
    return root


@pytest.fixture(scope="session")
def kernels_for_cpu(tmp_path_factory):
    from gpus import build_for_cpu

    return build_for_cpu(tmp_path_factory.mktemp("kernels") / "kernels.so")


@pytest.fixture
def emulated_gpu(kernels_for_cpu, monkeypatch):
    from gpus import emulate

    return emulate(kernels_for_cpu, monkeypatch)


@pytest.fixture(params=["emulated", "real"])
def any_gpu(request):
    """Runs a test with the kernels on the CPU, and again on a GPU if there is one."""
    import torch

    if request.param == "emulated":
        request.getfixturevalue("emulated_gpu")
    elif not torch.cuda.is_available():
        pytest.skip("there is no NVIDIA GPU")


@pytest.fixture
def by_pyav(monkeypatch):
    """Gives a function that runs another as in a build without FFmpeg's headers."""
    from turboloader._fields.media import containers

    def run(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(containers, "native_ffmpeg", lambda: None)
            return function(*arguments, **options)

    return run
