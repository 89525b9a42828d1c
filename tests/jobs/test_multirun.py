"""Sweeps with -m, under Hydra's launchers."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

from flipsafe import TrainConfig, cli
from flipsafe.cli import multirun
from flipsafe.conf.defaults import thread_count

TRAIN = Path(__file__).parents[2] / "train.py"
LAUNCHERS = {"basic": "hydra", "joblib": "hydra_plugins.hydra_joblib_launcher"}
LAUNCHERS["submitit_local"] = "hydra_plugins.hydra_submitit_launcher"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_job_has_its_folder_and_its_share_and_one_may_fail(launcher, tmp_path):
    pytest.importorskip(LAUNCHERS[launcher], reason=f"needs Hydra's plugin for the {launcher} launcher")
    keys = ["env=Planning2D-v0", "steps=1e3", "episodes=30", "seed=-1,1", "out=my runs é"]
    done = subprocess.run(
        [sys.executable, TRAIN, "-m", f"hydra/launcher={launcher}", *keys], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: seed=-1: seed=-1 is out of range")
    (folder,) = (tmp_path / "my runs é").iterdir()
    assert folder.name == "seed=1" and (folder / "evaluation.json").exists()
    cores = thread_count(TrainConfig())
    threads = yaml.safe_load((folder / "config.yaml").read_bytes())["threads"]
    assert threads == (cores if launcher == "basic" else max(cores // 2, 1))


@pytest.fixture
def outs(monkeypatch, tmp_path):
    """The `out` of each job of a sweep, with the jobs themselves left out."""

    def sweep(*arguments):
        found = []
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
        monkeypatch.setattr(multirun, "run_job", lambda command, config, **_: found.append(config.out))
        monkeypatch.setattr(sys, "argv", ["train.py", "-m", "hydra/hydra_logging=none", *arguments])
        cli.run("train")
        return found

    return sweep


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("out=r steps=1e6 seed=range(2)", ["r/seed=0", "r/seed=1"]),
        ("out=r seed=range(1) algo=cpo,pcpo", ["r/algo=cpo,seed=0", "r/algo=pcpo,seed=0"]),
        ("out=a,b seed=1", ["a", "b"]),
        ("out=a,b seed=0,1", ["a/seed=0", "a/seed=1", "b/seed=0", "b/seed=1"]),
        ("out=r/s${seed} seed=0,1", ["r/s0", "r/s1"]),
        ("seed=0,1", [None, None]),
    ],
)
def test_folders_are_named_after_the_swept_keys(outs, arguments, expected):
    assert outs(*arguments.split()) == expected


def test_a_sweep_may_come_from_a_config_file(outs, tmp_path):
    (tmp_path / "seeds.yaml").write_text("defaults: [train, _self_]\nout: r\nhydra: {sweeper: {params: {seed: '3,4'}}}")
    assert outs("--config-dir", str(tmp_path), "--config-name", "seeds") == ["r/seed=3", "r/seed=4"]


def test_values_that_no_folder_name_can_hold_stay_apart(outs):
    found = [Path(out) for out in outs("out=r", f"init=a/b,a_b,../a_b,{'x' * 300}1,{'x' * 300}2")]
    assert len(set(found)) == 5
    assert all(out.parent == Path("r") and len(out.name) < 255 for out in found)


@pytest.mark.parametrize(
    ("target", "keys", "jobs", "threads"),
    [
        ("JoblibLauncher", {"n_jobs": -1}, 2, 8),
        ("JoblibLauncher", {"n_jobs": -1}, 40, 1),
        ("JoblibLauncher", {"n_jobs": 4}, 40, 4),
        ("LocalLauncher", {"cpus_per_task": None}, 5, 3),
        ("SlurmLauncher", {"cpus_per_task": 4}, 40, 4),
        ("SlurmLauncher", {"cpus_per_task": None}, 2, 1),
    ],
)
def test_jobs_share_16_cores(target, keys, jobs, threads):
    assert multirun._share(OmegaConf.create({"_target_": f"plugin.{target}", **keys}), jobs, 16) == threads
