import subprocess
import sys
from pathlib import Path

import pytest

import flipsafe

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cli(tmp_path):
    """Runs a command as a user would, in an empty folder."""

    def run(command, *arguments, status=0):
        script = ROOT / f"{command}.py"
        start = [str(script)] if script.exists() else ["-m", "flipsafe", command]
        done = subprocess.run([sys.executable, *start, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def point_run(tmp_path_factory):
    """A short run on the main task. Tests only read it."""
    out = tmp_path_factory.mktemp("point") / "run"
    flipsafe.train(flipsafe.TrainConfig(steps=60_000, episodes=40, out=str(out)))
    return out
