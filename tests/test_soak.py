import subprocess
import sys
from pathlib import Path

import pytest
import soak

pytestmark = pytest.mark.slow


def test_a_short_soak():
    done = subprocess.run(
        [sys.executable, Path(soak.__file__), "30"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f" {what}" in done.stdout for what in ("resumes", "forks", "held batches"))


def test_it_tells_a_leak_from_warming_up():
    level = dict.fromkeys(soak.ALLOWANCE, 5)
    measures = [level | {"descriptors": n, "MB": min(n, 9) * 100} for n in range(30)]
    assert soak.grown(measures) == ["descriptors"]
