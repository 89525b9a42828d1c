# ruff: noqa: F811
"""Values, config files and users' classes, from what is typed to the config that a job gets."""

import sys
from pathlib import Path

import pytest
import yaml
from command_line import call, shown  # noqa: F401

from flipsafe.cli import app, multirun

OWN = """
from dataclasses import dataclass
from typing import Callable

from flipsafe import CPO, Chance
from flipsafe.models.config import MLP

@dataclass
class Mine(CPO):
    kappa: int = 1

@dataclass
class Rare(Chance):
    tail: float = 0.5

@dataclass
class Wide(MLP):
    width: int = 1

class Bare(CPO):
    kappa: int = 1

@dataclass
class Untyped(CPO):
    kl = 0.5

@dataclass
class Odd(CPO):
    hook: Callable = print
"""


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("steps=10M seed=1e3 episodes=2.5k", {"steps": 10**7, "seed": 1000, "episodes": 2500}),
        ("risk=chance risk.limit=0.7%", {"risk.limit": 0.007}),
        ("shield=true", {"shield.name": "barrier"}),
        ("-cn main shield=false", {"shield.name": "none"}),
        ("shield=null risk=null", {"shield.name": "none", "risk.name": "none"}),
        ("risk.limits={hazards:5,vases:10}", {"risk.limits": {"hazards": 5, "vases": 10}}),
        ("+risk.limits={hazards:5} risk.limits.vases=1k", {"risk.limits": {"hazards": 5, "vases": 1000}}),
        ("+env.kwargs.size=3 env.kwargs.map=4x4", {"env.kwargs": {"size": 3, "map": "4x4"}}),
        ("env=mine:Maze-v0", {"env.id": "mine:Maze-v0", "env.backend": "gym"}),
        ("algo.name=cpo +seed=2 algo.hidden=32", {"algo.name": "cpo", "seed": 2, "algo.hidden": [32]}),
    ],
)
def test_values_as_people_type_them(words, expected, shown):
    assert shown(f"flip {words}", *expected) == list(expected.values())


def test_evaluate_takes_a_measure_or_only_some_of_its_keys(shown):
    assert shown("evaluate env.hazards=12", "risk", "model", "env.hazards") == [None, None, 12]
    assert shown("evaluate risk.limit=1% checkpoint=mine:act", "risk", "checkpoint") == [{"limit": 0.01}, "mine:act"]
    assert shown("evaluate risk=chance risk.budget=2 model=gru", "risk.budget", "model.name") == [2, "gru"]


def test_a_sweeps_folders_can_be_given_back(shown):
    folders = ["r/algo=cpo,seed=0", "r/algo=cpo,seed=1", "r/é"]
    for folder in folders:
        Path(folder).mkdir(parents=True)
    assert shown(f"evaluate checkpoint=[{','.join(folders)}]", "checkpoint") == [folders]
    assert shown(f"evaluate checkpoint={folders[0]}", "checkpoint") == [folders[0]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine.yaml", "algo: cpo\nrisk: chance\nrisk.limit: 3%"),
        ("mine.yml", "algo: {name: cpo}\nrisk:\n  name: chance\n  limit: 3e-2"),
        ("mine.yaml", "defaults: [_self_, flip, override algo: cpo, override risk: chance]\nrisk: {limit: 0.03}"),
        ("mine.yaml", "defaults: [algo: cpo, risk: chance]\nalgo:\nrisk: {limit: 0.03}"),
        ("mine.yaml", "defaults: [_self_, main]\nalgo: cpo\nrisk: {limit: 0.03}"),
        ("mine.yaml", "defaults: [base]\nrisk: {limit: 0.03}"),
        ("flip.yaml", "defaults: [flip, base, _self_]\nrisk: {limit: 0.03}"),
        ("main.yaml", "defaults: [main]\nalgo: cpo_paper\nrisk: {limit: 0.03}"),
        ("common.yaml", "defaults: [base]\nrisk: {limit: 0.03}"),
    ],
)
def test_files_as_people_write_them(name, text, shown):
    Path("base.yaml").write_text("algo: cpo\nrisk: {name: chance, limit: 0.5}")
    Path(name).write_text(text + "\nout: 2024.10\n")
    Path("seed").mkdir()
    words = f"flip --config-dir . --config-name {Path(name).stem} seed=3 env=Planning2D-v0"
    found = shown(words, "algo.name", "risk.name", "risk.limit", "out", "seed", "env.id")
    assert found == ["cpo", "chance", 0.03, "2024.10", 3, "Planning2D-v0"]


def test_a_folder_of_configs_with_groups_of_its_own(shown):
    for name, text in {
        "train": "shield: true\nsteps: 2M",
        "algo/cpo": "kl: 0.5",
        "experiment/rare": "# @package _global_\nrisk: chance\nalgo: cpo",
    }.items():
        Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
        Path("conf", f"{name}.yaml").write_text(text)
    found = shown("train -cd conf +experiment=rare", "steps", "shield.name", "risk.name", "algo.name", "algo.kl")
    assert found == [2e6, "barrier", "chance", "cpo", 0.5]
    assert shown("train -cn conf/train.yaml shield=none", "steps", "shield.name") == [2e6, "none"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("risk: {limt: 3}", "Unknown key 'risk.limt'. The nearest is 'risk.limit'"),
        ("algo_cfgs: {gamma: 0.9}", "Use 'algo.discount'"),
        ("steps:10", "key: value"),
        ("seed: 1\nseed: 2", "line 2: found duplicate key seed"),
        ("risk:\n\tlimit: 3", "line 2"),
        ("risk: {limit: 1}\nrisk.limit: 2", "sets risk.limit twice"),
        ("defaults: [override algo: cpo]\nalgo: pcpo", "sets algo twice"),
        ("risk: 25", "Unknown risk measure '25'"),
        ("env: {id: Maze-v0, backend: gym}", "env=Planning2D-v0 clashes with env.id"),
    ],
)
def test_a_bad_file_gets_one_line(text, message, call):
    Path("mine.yaml").write_text(text)
    error, _ = call("train", "-cn", "mine", "env=Planning2D-v0")
    assert message in error and "\n" not in error


def test_own_classes_are_options_of_their_groups(call, shown, monkeypatch):
    Path("own.py").write_text(OWN)
    Path("mine.yaml").write_text("algo: own:Mine\nalgo.kappa: 5\ndefaults: [override risk: own:Rare]\nrisk: {tail: 9%}")
    assert shown("train -cn mine", "algo.name", "algo.kappa", "risk.tail") == ["own:Mine", 5, 0.09]
    assert "kappa: 1" in call("train", "algo=own:Mine", "--help")[1]

    jobs = []
    monkeypatch.setattr(multirun, "run_job", lambda command, config, **_: jobs.append(config))
    words = "-m hydra/hydra_logging=none algo=cpo,own:Mine algo.kl=0.3 model=own:Wide model.width=7 out=r"
    assert not call("train", *words.split())[0]
    assert [type(job.algo).__name__ for job in jobs] == ["CPO", "Mine"]
    assert [(job.algo.name, job.algo.kl, job.model.width) for job in jobs] == [("cpo", 0.3, 7), ("own:Mine", 0.3, 7)]
    assert jobs[1].out == "r/algo=own.Mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo=own:Rare", "must be a subclass of flipsafe.algos"),
        ("algo=own:Bare", "put @dataclass above the class Bare"),
        ("algo=own:Untyped", "give Untyped.kl a type annotation"),
        ("algo=own:Odd", "cannot be a key"),
        ("algo=own:Mien", "The nearest is 'Mine'"),
        ("algo=own:Mine algo.kapa=2", "The nearest is 'algo.kappa'"),
        ("risk=lost:Rare", "there is no module 'lost'"),
    ],
)
def test_a_bad_class_gets_one_line(words, message, call):
    Path("own.py").write_text(OWN)
    error, _ = call("train", *words.split())
    assert message in error and "\n" not in error


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algo": {"name": "unasked:Mine"}}, "Choose it with algo=unasked:Mine"),
        ({"env": {"id": "unasked:Maze-v0", "backend": "gym"}}, "Give env.id= on the command line"),
        ({"algo": "unasked:Mine"}, "flipsafe did not write it so"),
    ],
)
def test_a_run_folders_config_imports_nothing(keys, message, call, monkeypatch):
    Path("unasked.py").write_text(OWN)
    Path("run").mkdir()
    Path("run/.lock").touch()
    Path("run/config.yaml").write_text(yaml.safe_dump({"seed": 0, "out": "run", "threads": 1} | keys))
    assert message in call("train", "-cn", "run/config.yaml")[0]
    assert "unasked" not in sys.modules
    if "Choose" in message:
        monkeypatch.setattr(app, "run_job", lambda command, config: print(type(config.algo).__name__))
        assert call("train", "-cn", "run/config.yaml", "algo=unasked:Mine") == (0, "Mine\n")
