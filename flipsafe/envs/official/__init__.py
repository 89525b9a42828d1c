"""The official back end: the unmodified safety-gymnasium package, in workers that run its own Python."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from uv import find_uv_bin

from flipsafe.envs.catalog import Task
from flipsafe.envs.hosted.process import Worker
from flipsafe.envs.hosted.vector import InWorkers
from flipsafe.errors import FlipsafeError

SCRIPT = Path(__file__).with_name("official_task.py")


def uv(*arguments: str) -> subprocess.CompletedProcess[str]:
    # pyenv's shims hide the versions that are installed but not selected.
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    path = os.pathsep.join([*map(str, pyenv.glob("versions/3.10.*/bin")), *os.get_exec_path()])
    return subprocess.run(
        [find_uv_bin(), *arguments],
        env={**os.environ, "PATH": path, "UV_PYTHON": "3.10"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@cache
def managed_python() -> str:
    """The interpreter that uv keeps for the official package, set up on first use."""
    sync = ("sync", "--script", str(SCRIPT))
    if uv(*sync, "--check", "--offline").returncode:
        print("Setting up Python 3.10 and safety-gymnasium with uv. This happens once.", file=sys.stderr)
        result = uv(*sync, "--quiet")
        if result.returncode:
            raise FlipsafeError(
                f"uv could not set up Python 3.10 and safety-gymnasium:\n{result.stderr.strip()}\n"
                "env.python=PATH names an interpreter that has the package already."
            )
    return uv("python", "find", "--script", str(SCRIPT)).stdout.strip()


def command(python: str | None = None) -> list[str]:
    """What to put before a script's path to run it where safety-gymnasium is installed."""
    return [os.path.expanduser(python) if python else managed_python()]  # noqa: PTH111 - Path drops "./"


def make(task: Task, num_envs: int, seed: np.random.SeedSequence, threads: int = 1) -> InWorkers:
    # Our own PYTHONPATH is for another version of Python, so it is replaced.
    launch = partial(Worker, command(task.python), {"PYTHONPATH": str(SCRIPT.parent)}, quiet=True)
    recipe = (f"{SCRIPT.stem}:make", (task.id, task.horizon, task.kwargs))
    try:
        env = InWorkers(task.label, num_envs, seed, recipe, threads, launch)
    except FlipsafeError as error:
        if task.python is None:
            raise
        hint = "env.python must name a Python 3.10 that has safety-gymnasium. Without it, uv sets one up."
        raise FlipsafeError(f"{error}\n{hint}") from None
    env.guard.declare(task.max_episode_cost)
    return env


def record(script: Path, id: str, arguments: Sequence[object], python: str | None = None) -> dict[str, np.ndarray]:
    """Run `script id out.npz *arguments` under the package's interpreter, and read the arrays that it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "trace.npz"
        # -E: our PYTHONPATH is for another version of Python.
        line = [*command(python), "-EB", *map(str, (script, id, out, *arguments))]
        try:
            subprocess.run(line, capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", "").strip().rpartition("\n")[2] or error
            raise FlipsafeError(f"The official package could not record {id}: {cause}") from None
        with np.load(out) as trace:
            return dict(trace)
