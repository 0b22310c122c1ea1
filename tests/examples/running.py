"""Running an example as its reader would."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]


def printed_ptx(name, capsys, *arguments):
    with mock.patch.object(sys, "argv", [name, "--ptx", *arguments]):
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def output_on(device, name, *arguments):
    """What the example prints. It has a process of its own, so that a deadlock can be ended."""
    arguments += ("--simulate",) * device.is_simulated
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
