"""Numba reads NUMBA_ENABLE_CUDASIM when it is imported, so these tests get their own process."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_cases_pass_in_numbas_simulator():
    cases = Path(__file__).with_name("cudasim_cases.py")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
