# ruff: noqa: F811
"""Sweeps with -m, under Hydra's launchers."""

import csv
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from command_line import call  # noqa: F401
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from flipsafe import TrainConfig, cli
from flipsafe.cli import app, multirun
from flipsafe.conf.defaults import thread_count
from flipsafe.conf.store import PACKAGED, options

TRAIN = Path(__file__).parents[2] / "train.py"
LAUNCHERS = {"joblib": "hydra_plugins.hydra_joblib_launcher", "submitit_local": "hydra_plugins.hydra_submitit_launcher"}


OWN = """
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from flipsafe import Cost

@dataclass
class Scaled(Cost):
    scale: float = 1.0

    def charge(self, history):
        return self.scale * history.cost

def preempt(event):
    "As Slurm does, once, to a job that submitit runs."
    with open("updates", "a") as log:
        print(os.getpid(), event.steps, file=log)
    if "SUBMITIT_EXECUTOR" in os.environ and not Path("preempted").exists():
        Path("preempted").touch()
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGUSR2)
"""
TINY = ["env=Planning2D-v0", "steps=2k", "episodes=30", "checkpoints=0"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_job_has_its_folder_its_share_and_own_classes_and_one_may_fail(launcher, tmp_path):
    pytest.importorskip(LAUNCHERS[launcher], reason=f"needs Hydra's plugin for the {launcher} launcher")
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "mine.yml").write_text("risk: own:Scaled\nrisk.scale: 2\ncallbacks: [own:preempt]")
    keys = [f"hydra/launcher={launcher}", "-cn", "mine", *TINY, "seed=-1,1", "out=my runs é"]
    done = subprocess.run([sys.executable, TRAIN, "-m", *keys], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: seed=-1: seed=-1 is out of range")
    folder = tmp_path / "my runs é" / "seed=1"
    assert not any(folder.with_name("seed=-1").iterdir()) and (folder / "evaluation.json").exists()
    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    assert config["threads"] == max(thread_count(TrainConfig()) // 2, 1)
    assert (config["risk"]["name"], config["risk"]["scale"]) == ("own:Scaled", 2)
    processes, steps = zip(*map(str.split, (tmp_path / "updates").read_text().splitlines()), strict=True)
    # A requeued job goes on in a new process, and repeats no update.
    assert len(set(steps)) == len(steps) and len(set(processes)) == 1 + (launcher == "submitit_local")


def test_a_sweep_ends_with_a_comparison_though_a_job_failed(call):
    error, _ = call("train", "-m", "hydra/hydra_logging=none", *TINY, "seed=-1,1", "out=grid")
    assert error.startswith("Error: seed=-1: ")
    assert yaml.safe_load(Path("grid/seed=1/config.yaml").read_bytes())["threads"] == thread_count(TrainConfig())
    assert len(Path("grid/compare/summary.csv").read_text().splitlines()) == 2
    assert "seed=-1" in Path("grid/compare/report.html").read_text()


def test_the_benchmark_resumes_in_parts_and_ends_with_a_table(call, monkeypatch):
    monkeypatch.setattr("flipsafe.jobs.train.publish", lambda result: None)
    benchmark = ["train", "--config-name", "benchmark", "hydra/hydra_logging=none", *TINY]
    assert not call(*benchmark, "seed=1", "steps=1k")[0]
    status, text = call(*benchmark)
    assert not status and text.count("Resuming") == 1
    folders = sorted(path.name for path in Path("runs/benchmark").iterdir())
    assert folders == ["compare", *(f"env=Planning2D-v0,seed={seed}" for seed in range(3))]
    with Path("runs/benchmark/compare/summary.csv").open(encoding="utf-8-sig") as file:
        assert [row["seeds"] for row in csv.DictReader(file)] == ["3"]

    Path("runs/benchmark/env=Planning2D-v0,seed=2/evaluation.json").unlink()
    monkeypatch.setattr(app, "compare_jobs", lambda folder: None)
    text = call(*benchmark)[1]
    assert text.count("evaluated already") == 2 and "seed=2 has finished its" in text
    assert "evaluated already" not in call(*benchmark, "seed=0", "episodes=31")[1]


@pytest.mark.parametrize(("name", "jobs"), [("benchmark", 25 * 3), ("baselines", 11 * 2 * 3)])
def test_the_packaged_sweeps_list_options_that_exist(name, jobs):
    listed = yaml.safe_load((PACKAGED / f"{name}.yaml").read_bytes())["hydra"]["sweeper"]["params"]
    sweeps = OverridesParser.create().parse_overrides([f"{key}={values}" for key, values in listed.items()])
    values = {sweep.key_or_group: set(sweep.sweep_string_iterator()) for sweep in sweeps}
    assert math.prod(map(len, values.values())) == jobs
    assert all(values[group] <= set(options(group)) for group in values.keys() - {"seed"})


def test_optuna_maximises_the_objective(call, monkeypatch):
    pytest.importorskip("optuna", reason="needs the optuna extra")
    monkeypatch.setattr(app, "compare_jobs", lambda folder: None)
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.sampler.seed=0"]
    keys = [*TINY, "algo.lr=tag(log,interval(1e-4,1e-2))", "risk.limit=1k", "out=my search"]
    assert not call("train", "-m", "hydra/hydra_logging=none", *search, *keys)[0]
    returns = {
        float(path.parent.name.removeprefix("algo.lr=")): json.loads(path.read_bytes())["return"]["mean"]
        for path in Path("my search").glob("*/evaluation.json")
    }
    best = yaml.safe_load(next(Path("runs").rglob("optimization_results.yaml")).read_bytes())
    assert len(set(returns.values())) == 2
    assert best["best_value"] == pytest.approx(max(returns.values())) == returns[best["best_params"]["algo.lr"]]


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
