"""Real processes, really killed."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from flipsafe.storage.metrics import read_metrics

# Imports once, then forks a training for each line of input, so that 20 kills cost one start-up.
FORKER = """
import gc, os, sys
import flipsafe.runner.learner, flipsafe.envs.navigation
from flipsafe import *
from flipsafe.runner.run import fit, prepare

def config(out, steps=120_000):
    shield = BarrierConfig(hidden=[16], memory=3000)
    return TrainConfig(algo=PPOLag(hidden=[16]), shield=shield, risk=Chance(0.5, 3), steps=steps, episodes=2, out=out)

fit(*prepare(config("warm", 1)))
gc.freeze()
for line in sys.stdin:
    if not (pid := os.fork()):
        print(os.getpid(), flush=True)
        fit(*prepare(config(line.strip())))
        os._exit(0)
    print(os.waitpid(pid, 0)[1], flush=True)
"""


def outcome(folder):
    rows = [{key: x for key, x in row.items() if "time" not in key} for row in read_metrics(folder)]
    points = EventAccumulator(str(folder)).Reload().Scalars("risk/estimate")
    assert [point.step for point in points] == [row["steps"] for row in rows]
    saved = {path.name: path.read_bytes() for path in folder.rglob("*.safetensors")}
    return rows, saved


def test_kills_at_20_random_moments_change_nothing(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", FORKER], cwd=tmp_path, **pipes) as forker:

        def train(out, kill_after=None):
            print(out, file=forker.stdin)
            pid, started = int(forker.stdout.readline()), time.monotonic()
            if kill_after is not None:
                time.sleep(kill_after)
                subprocess.run(["kill", "-9", str(pid)], capture_output=True)
            return int(forker.stdout.readline()), time.monotonic() - started

        status, whole = train("whole")
        assert status == 0
        rng, kills, runs = np.random.default_rng(0), 0, 0
        while kills < 20:
            runs += 1
            while kills < 20 and train(f"killed{runs}", whole * rng.uniform(0, 0.3))[0] == signal.SIGKILL:
                kills += 1
            assert train(f"killed{runs}")[0] == 0
            assert outcome(tmp_path / f"killed{runs}") == outcome(tmp_path / "whole")
        forker.stdin.close()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(number, tmp_path):
    command = [sys.executable, "-m", "flipsafe", "train", "env=Planning2D-v0", "steps=1e9", "out=run"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        metrics = tmp_path / "run" / "metrics.csv"
        while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        steps = int(read_metrics(tmp_path / "run")[-1]["steps"])
        assert process.stderr.read().endswith(f"Stopped and saved at step {steps:,}. The same command resumes.\n")
    assert (tmp_path / "run" / "state.safetensors").exists()
