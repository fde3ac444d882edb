"""Real trainings learn, and as well from each format as from torch's DataLoader."""

import os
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


def test_jax_learns_and_a_run_that_was_stopped_ends_as_one_that_was_not(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "write_digits.py", tmp_path], check=True)

    def train(checkpoint, *options):
        command = [sys.executable, EXAMPLES / "train_jax.py", tmp_path / "train", checkpoint]
        devices = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
        return subprocess.check_output([*command, *options], text=True, env=os.environ | devices)

    whole = train(tmp_path / "whole.pickle", "--steps=200").splitlines()
    first, *_, last = (float(line.split()[-1]) for line in whole)
    assert last < first / 2
    parts = [train(tmp_path / "parts.pickle", f"--steps={n}") for n in (60, 200)]
    assert "".join(parts).splitlines() == whole
