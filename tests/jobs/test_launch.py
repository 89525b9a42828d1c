"""A flip's levels on local processes."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from launch_cases import dawdling, has_ended, level_workers, outcome, sweep, undisturbed, until
from toy_tasks import Gamble

from flipsafe import Chance, EnvConfig, FlipConfig, FlipsafeError
from flipsafe.launch import local as launch
from flipsafe.launch.levels import draw_levels
from flipsafe.launch.local import check_launcher, train_all
from flipsafe.runner.run import fit
from flipsafe.storage.metrics import read_metrics
from flipsafe.storage.run_files import is_finished, saved_state

SUPPORT = str(Path(__file__).parents[1] / "support")
UNGUARDED = """
from dataclasses import dataclass
from pathlib import Path

import gymnasium
from launch_cases import sweep
from user_envs import Countdown

from flipsafe import Cost, EnvConfig
from flipsafe.launch.local import train_all

print("top level")

class Mine(Countdown):
    pass

@dataclass
class Noisy(Cost):
    word: str = "default"

    def charge(self, history):
        Path(self.word).touch()
        return history.cost

gymnasium.register("Mine-v0", "__main__:Mine")
runs, task, config = sweep("by lambda", lambda: Mine(), env=EnvConfig(), risk=Noisy(word="ran"), levels=1, steps=500)
Path("ran").unlink(missing_ok=True)
print(train_all(runs, task, config, lambda *_: None))
runs, task, config = sweep("by id", env=EnvConfig("Mine-v0", "gym"), levels=1, steps=500)
print(train_all(runs, task, config, lambda *_: None))
"""


def test_a_failed_or_killed_level_does_not_lose_the_others(tmp_path):
    runs, task, config = sweep(tmp_path / "flip", levels=4, threads=1)
    (tmp_path / "file").touch()
    runs[0] = replace(runs[0], steps=10**8)
    runs[3] = replace(runs[3], out=str(tmp_path / "file" / "level"))
    heard = {}

    def tell(index, steps):
        if not heard:
            (worker,) = level_workers()
            worker.kill()
        heard[index] = steps

    failures = train_all(runs, task, config, tell)

    assert list(failures) == [0, 3]
    assert "SIGKILL" in failures[0] and failures[3].startswith("NotADirectoryError")
    assert heard[1] >= 2000 and heard[2] >= 2000
    assert not level_workers()
    # The last of these ran in a process that had trained another level.
    for index in (1, 2):
        assert outcome(runs[index].out) == undisturbed(runs[index], task, tmp_path / str(index))


def test_a_sweep_survives_ctrl_c_sigterm_and_kill_9(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", SUPPORT)
    runs, task, config = sweep(tmp_path / "flip", steps=20_000, checkpoints=1, callbacks=dawdling(tmp_path / "slow"))
    folders = [Path(run.out) for run in runs]
    command = [sys.executable, "-m", "flipsafe", "flip", "env=Planning2D-v0", "levels=2", "threads=2", "steps=20000"]
    command += ["checkpoints=1", f"out={config.out}", f"callbacks=[{{name:launch_cases:Dawdle,flag:{tmp_path}/slow}}]"]

    def rows(folder):
        return (folder / "metrics.csv").read_bytes().count(b"\n") if (folder / "metrics.csv").exists() else 0

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        goals = {folder: rows(folder) + 2 for folder in folders}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as parent:
            until(lambda goals=goals: any(rows(folder) >= goal for folder, goal in goals.items()))
            training = [folder for folder, goal in goals.items() if rows(folder) >= goal]
            workers = level_workers(parent.pid)
            os.killpg(parent.pid, number)
            if number == signal.SIGTERM:  # as a scheduler does, to every process
                for worker in workers:
                    worker.terminate()
            said = parent.communicate()[1]
        assert len(workers) == 2
        until(lambda workers=workers: all(map(has_ended, workers)))
        assert not any(map(is_finished, runs))
        if number != signal.SIGKILL:
            assert parent.returncode == 128 + number
            assert "The same command resumes" in said and "Traceback" not in said
            for folder in training:
                assert saved_state(folder)["steps"] == read_metrics(folder)[-1]["steps"]

    (tmp_path / "slow").unlink()
    for index, run in enumerate(runs):
        fit(replace(run, threads=1), task)
        assert outcome(run.out) == undisturbed(run, task, tmp_path / str(index))


def test_a_script_needs_no_main_guard_and_may_define_its_env_and_classes(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": SUPPORT},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["top level", "{}", "{}"], done.stderr
    assert (tmp_path / "ran").exists()
    for name in ("by lambda", "by id"):
        level = tmp_path / name / "levels" / "00"
        assert (level / "policy.safetensors").exists()
        assert yaml.safe_load((level / "config.yaml").read_bytes())["threads"] == 2  # a lone level gets both cores


def test_a_factory_that_cannot_travel_is_refused(tmp_path):
    lock = threading.Lock()
    with pytest.raises(FlipsafeError, match="cannot be sent to the workers"):
        train_all(*sweep(tmp_path, lambda: lock and Gamble(), env=EnvConfig()), print)


def test_a_launcher_that_cannot_run_is_refused(monkeypatch):
    with pytest.raises(FlipsafeError, match="add launcher=ray"):
        check_launcher(FlipConfig(address="127.0.0.1:6379"))
    monkeypatch.setattr(launch, "find_spec", lambda name: None)
    with pytest.raises(FlipsafeError, match="pip install 'ray"):
        check_launcher(FlipConfig(launcher="ray"))


def test_levels_under_several_limits_are_multiples_of_each():
    levels = draw_levels(FlipConfig(levels=8, risk=Chance(limits={"hazards": 0.01, "vases": 0.4})))
    hazards, vases = (np.array([level[name] for level in levels]) for name in ("hazards", "vases"))
    assert hazards[0] < 0.005 and vases[0] < 0.2 and vases.max() == 1
    assert (np.sort(hazards) // 0.005).tolist() == list(range(8))  # one in each eighth of the range
    assert not np.allclose(np.minimum(40 * hazards, 1), vases)


@pytest.mark.parametrize("text", ["[1.5, 2", "", "[1.5]", '["a", "b"]', "{}"])
def test_a_damaged_list_of_levels_gets_a_remedy(text, tmp_path):
    (tmp_path / "levels.json").write_text(text)
    with pytest.raises(FlipsafeError, match=r"levels\.json .* Delete it"):
        sweep(tmp_path)
