"""The package as it is installed, and its command."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import PIL.Image
import pytest
from helpers import run_python

import turboloader
from turboloader._cli import main

ROOT = Path(__file__).parent.parent


def test_build_info_names_kernels_and_codecs():
    info = turboloader.build_info()
    assert info["simd"] in ("scalar", "avx2", "neon")
    assert {"jpeg", "png"} <= set(info["codecs"])


def test_an_unknown_simd_level_is_refused():
    with pytest.raises(AssertionError, match="TURBOLOADER_SIMD is 'mmx'"):
        run_python("import turboloader", env={"TURBOLOADER_SIMD": "mmx"})


def test_the_stub_declares_what_the_core_has():
    stub = ast.parse((ROOT / "turboloader/_core.pyi").read_text())
    declared = {node.name for node in stub.body if hasattr(node, "name")}
    declared |= {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    assert declared == {name for name in dir(turboloader._core) if not name.startswith("_")}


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


def test_a_plain_install_runs_from_any_folder_even_the_clone(tmp_path, folder):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", ROOT], check=True)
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
    assert all((Path(core).parent / name).exists() for name in ("py.typed", "_core.pyi"))
    bench = subprocess.run(
        [tmp_path / "venv/bin/turboloader", "bench"], capture_output=True, text=True
    )
    assert (bench.returncode, "pip install torch torchvision" in bench.stderr) == (1, True)


def test_the_readmes_example_runs(folder, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "photos").symlink_to(folder)
    assert run_python(example + "print(*images.shape)", cwd=tmp_path) == "21 3 224 224\n"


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
