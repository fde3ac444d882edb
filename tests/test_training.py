"""Real trainings learn, and as well from each format as from torch's DataLoader."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_digits(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "write_digits.py", tmp_path], check=True)
    command = [sys.executable, EXAMPLES / "train_digits.py", tmp_path, "--seeds=3", "--epochs=6"]
    lines = subprocess.check_output(command, text=True)
    means = {name: float(mean) for name, mean in re.findall(r"(\w+) +([\d.]+)% right", lines)}
    reference = means.pop("DataLoader")
    assert list(means) == ["folder", "HDF5", "Zarr", "TFRecord"]
    # They hold the same samples in the same order, so even the draws are the same.
    [ours] = set(means.values())
    assert reference > 95
    assert ours > reference - 1  # Seeds differ by about 0.5.


def test_a_detectors_loss_falls(tmp_path):
    options = ["--scratch", "--images=32", "--batch-size=4", "--epochs=4"]
    command = [sys.executable, EXAMPLES / "train_detector.py", tmp_path, *options]
    lines = subprocess.check_output(command, text=True)
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", lines))
    assert last < 0.8 * first
