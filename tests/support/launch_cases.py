"""Small sweeps, and ways to watch the processes that train them."""

import re
import time
from dataclasses import replace
from pathlib import Path

import psutil

from flipsafe import EnvConfig, FlipConfig
from flipsafe.conf.defaults import choose_task
from flipsafe.launch.levels import plan_runs
from flipsafe.runner.callbacks import Callback
from flipsafe.runner.run import fit
from flipsafe.storage.metrics import read_metrics


def sweep(out, factory=None, **keys):
    """The arguments of `train_all`, but for `tell`."""
    defaults = {"env": EnvConfig("Planning2D-v0"), "levels": 2, "steps": 2000, "threads": 2}
    config = FlipConfig(out=str(out), **defaults | keys)
    task = choose_task(config.env, factory)
    return plan_runs(config, task), task, config


class Dawdle(Callback):
    """While the file `flag` exists, keeps a level going long enough to be disturbed, at no cost in CPU."""

    def __init__(self, flag):
        self.flag = Path(flag)

    def on_update(self, event):
        time.sleep(0.3 * self.flag.exists())


def dawdling(flag):
    flag.touch()
    return [{"name": "launch_cases:Dawdle", "flag": str(flag)}]


def outcome(folder):
    """All that a run leaves, but for its times."""
    folder = Path(folder)
    rows = [{key: x for key, x in row.items() if "time" not in key} for row in read_metrics(folder)]
    files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.safetensors")}
    return rows, files


def undisturbed(run, task, folder):
    """The outcome of the same run, trained in this process in one go."""
    fit(replace(run, out=str(folder), threads=1), task)
    return outcome(folder)


def level_workers(pid=None):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            if re.search("loky.backend.popen_loky_posix|ray::.*train_level", " ".join(child.cmdline())):
                found.append(child)
        except psutil.Error:
            continue
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
