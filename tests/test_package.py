"""The package as it is installed."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import encode, picture, run_python, write

import turboloader

ROOT = Path(__file__).parent.parent


def test_build_info_names_kernels_and_codecs():
    info = turboloader.build_info()
    assert info["simd"] in ("scalar", "avx2", "avx512", "neon")
    assert {"jpeg", "png"} <= set(info["codecs"])


def test_an_unknown_simd_level_is_refused():
    with pytest.raises(AssertionError, match="TURBOLOADER_SIMD is 'mmx'"):
        run_python("import turboloader", env={"TURBOLOADER_SIMD": "mmx"})


def test_the_stub_declares_what_the_core_has():
    stub = ast.parse((ROOT / "turboloader/_core.pyi").read_text())
    declared = {node.name for node in stub.body if hasattr(node, "name")}
    declared |= {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    assert declared - {"_Pair"} == {
        name for name in dir(turboloader._core) if not name.startswith("_")
    }


@pytest.mark.parametrize(
    "name", ["turboloader", "turboloader.transforms", "turboloader.integrations"]
)
def test_the_reference_lists_what_is_public(name):
    module = importlib.import_module(name)
    sections = (ROOT / "docs/reference/index.md").read_text().split("\n## ")
    [section] = [each for each in sections if each.startswith(f"`{name}`\n")]
    rows = re.findall(r"^\| (`.*`) \| \[.*\]\(([\w./-]+\.md)", section, re.MULTILINE)
    pages = {each: page for names, page in rows for each in re.findall(r"`(\w+)`", names)}
    assert sorted(pages) == sorted(module.__all__)
    for each, page in pages.items():
        assert re.search(rf"\b{each}\b", (ROOT / "docs/reference" / page).read_text()), each


def test_everything_works_without_torch(folder):
    script = """
        import sys
        sys.modules["torch"] = None
        from turboloader import Loader, transforms as T
        images, _ = next(iter(Loader(sys.argv[1], 2, True, transform=T.RandomResizedCrop(8))))
        print(type(images).__name__, images.shape)
        try:
            Loader(sys.argv[1], output="torch")
        except ModuleNotFoundError as error:
            print(error.name)
    """
    assert run_python(script, folder) == "ndarray (2, 3, 8, 8)\ntorch\n"


@pytest.mark.slow
def test_a_plain_install_of_the_sdist_with_two_libraries_runs_from_any_folder_even_the_clone(
    tmp_path, folder
):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "build", "-sn", "-o", tmp_path, ROOT], check=True)
    [sdist] = tmp_path.glob("*.tar.gz")
    optional = ["WEBP", "LIBDEFLATE", "ZSTD", "LZ4", "BLOSC"]
    options = [f"-Ccmake.define.TURBOLOADER_WITH_{name}=OFF" for name in optional]
    options += ["-Ccmake.build-type=None"]  # Only to save time.
    subprocess.run([python, "-m", "pip", "install", "-q", sdist, *options], check=True)
    script = f"""if True:
        import turboloader
        print(len(list(turboloader.Loader({str(folder)!r}))), turboloader._core.__file__)
    """
    for directory in (tmp_path, ROOT):
        count, core = subprocess.check_output(
            [python, "-c", script], cwd=directory, text=True
        ).split()
        assert count == "21"
        assert Path(core).is_relative_to(tmp_path)
    webp = write(tmp_path / "a.webp", encode(picture(), "WEBP"))
    script = f"import turboloader; list(turboloader.Loader([{str(webp)!r}]))"
    assert (
        b"install libwebp-dev" in subprocess.run([python, "-c", script], capture_output=True).stderr
    )
    assert all((Path(core).parent / name).exists() for name in ("py.typed", "_core.pyi"))
    bench = subprocess.run(
        [tmp_path / "venv/bin/turboloader", "bench"], capture_output=True, text=True
    )
    assert (bench.returncode, "pip install torch torchvision" in bench.stderr) == (1, True)


@pytest.mark.slow
def test_a_build_that_finds_no_libwebp_stops_and_names_both_cures(tmp_path):
    hidden = "-DCMAKE_IGNORE_PATH=/usr/include"
    found = [f"-D{name}_INCLUDE_DIR=/usr/include" for name in ("JPEG", "ZLIB")]
    result = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, hidden, *found], capture_output=True, text=True
    )
    assert result.returncode != 0
    assert all(x in result.stderr for x in ("of libwebp", "libwebp-dev", "WITH_WEBP=OFF"))
