# ruff: noqa: F811
import json

import pytest
import yaml
from command_line import call, shown  # noqa: F401
from policies import constant_policy

from flipsafe import Cost
from flipsafe.conf.schema import COMMANDS
from flipsafe.storage.checkpoint import Checkpoint


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Unknown command 'trian'. The nearest is 'train'"),
        ("train algo=ppo_la", "Unknown algorithm 'ppo_la'. The nearest is 'ppo_lag'"),
        ("train algo=dqn", "Unknown algorithm 'dqn'. Choices: "),
        ("train algo=[cpo,pcpo]", "algo takes one name"),
        ("train algo=null", "Unknown algorithm 'none'"),
        ("train env=CartPole-v1", "env=gym env.id=CartPole-v1"),
        ("train algo.gamma=0.9", "Use 'algo.discount'"),
        ("train gae_lambda=0.9", "Use 'algo.trace'"),
        ("train epochs=3", "Use 'algo.passes'"),
        ("train algo_cfgs.cost_limit=3", "Use 'risk.limit'"),
        ("train +train_cfgs.total_steps=3", "Use 'steps'"),
        ("train limit=3", "Use 'risk.limit'"),
        ("train risk.limit=1%", "Add risk=chance"),
        ("train risk.limit=0,5", "has a comma"),
        ("train seed=1.5", "whole number"),
        ("train --seed 3", "Cannot read '--seed'"),
        ("train seed = 3", "Cannot read 'seed'"),
        ("train --config-name nothing", "There is no config file nothing.yaml"),
        ("train --config-name baseline", "The nearest packaged one is 'baselines'"),
        ("train algo=ipo.IPO", "Name your own as algo=ipo:IPO."),
        ("train model=../nets/gated.py:Gated", "PYTHONPATH, and name it gated:Gated"),
        ("train risk.limits=hazards:5 risk.limits=vases:10", "Without the quotes"),
        ("compare .", "Write it as runs=."),
        ("evaluate checkpoint=runs/grid/*", "name the folder: runs/grid"),
        ("train env=SafetyPointGoal1", "The nearest is 'SafetyPointGoal1-v0'"),
        ("train env.id=SafetyCarGaol2-v0", "The nearest is 'SafetyCarGoal2-v0'"),
        ("train env=gym", "env.id=my_module:MyEnv-v0"),
        ("train env.backend=oficial", "The nearest is 'official'"),
        ("train risk=chanse", "The nearest is 'chance'"),
        ("train risk.limt=3", "Unknown key 'risk.limt'. The nearest is 'risk.limit'"),
        ("train +step=3", "Unknown key 'step'. The nearest is 'steps'"),
        ("train risk.budget=3", "goes only with risk=chance"),
        ("train risk=chance risk.limit=25", "risk.limit=25 is out of range"),
        ("train algo=pcpo algo.projection=l1", "The nearest is 'l2'"),
        ("train steps=many", "Bad value for steps"),
        ("train steps=0", "steps=0 is out of range"),
        ("train seed=4294967296", "at most 4,294,967,295"),
        ("train env.num_envs=100000", "at most 16,384"),
        ("train device=gpu", "Unknown device 'gpu'"),
        ("train device=cuda:99", "not available"),
        ("train algo=fixed", "init=<checkpoint>"),
        ("train init=nothing", "Unknown checkpoint 'nothing'"),
        ("train shield=barrier risk=chance risk.budget=1000", "at most 100"),
        ("evaluate", "checkpoint=<"),
        ("evaluate checkpoint=runs/none", "Unknown checkpoint 'runs/none'"),
        ("evaluate checkpoint=x episodes=1e9", "at most 10,000,000"),
        ("evaluate checkpoint=x shield=none", "threshold=off"),
        ("evaluate checkpoint=x shield.threshold=0.1", "threshold=off"),
        ("flip levels=5000", "at most 1,000"),
        ("flip coin=steps", "The nearest is 'step'"),
        ("flip level_range=[5,1]", "out of range"),
        ("flip device=cuda:99", "not available"),
        ("flip env=gym env.id=no_such_module:Env-v0", "no_such_module"),
        ("parity env=SafetyAntRun0-v0", "one back end"),
        ("tabular seed=-1", "out of range"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, message, call, tmp_path):
    error, _ = call(*command.split())
    assert message in error and "\n" not in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, call):
    status, text = call(command, "--help")
    assert not status and f"flipsafe {command} " in text and yaml.safe_load(text.rpartition("\n\n")[2])


def test_help_shows_the_chosen_keys_wherever_the_flags_stand(call):
    status, text = call("flip", "seed=3", "--config-name", "main", "-m", "algo=cpo", "-h")
    config = yaml.safe_load(text.rpartition("\n\n")[2])
    assert not status and (config["seed"], config["algo"]["name"], config["risk"]["limit"]) == (3, "cpo", 0.001)


def test_paths_as_a_shell_completes_them(call, shown, tmp_path):
    (tmp_path / "nets").mkdir()
    code = "from flipsafe import MLP\nimport dataclasses\n@dataclasses.dataclass\nclass Net(MLP): ...\nact = 'no'"
    (tmp_path / "nets" / "mine.py").write_text(code)
    for typed in ("nets/mine.py", "./nets/mine.py", "nets/mine", "nets.mine"):
        assert shown(f"train model={typed}:Net", "model.name") == ["nets.mine:Net"]
    assert "nets.mine:act is a str" in call("evaluate", "checkpoint=./nets/mine.py:act")[0]
    assert "as in nets/mine.py:act" in call("evaluate", "checkpoint=nets/mine.py")[0]

    (run := tmp_path / "grid" / "algo=cpo,seed=7").mkdir(parents=True)
    (run / "config.yaml").write_text("seed: 7")
    assert shown("train --config-name grid/algo=cpo,seed=7/config.yaml", "seed") == [7]
    assert call("evaluate", "grid/algo=cpo,seed=7")[0].endswith("Write it as checkpoint=grid/algo=cpo,seed=7")


def test_presets_and_a_yaml_file_saved_on_windows(call, tmp_path):
    text = "# Grenzwert für Tests\ndefaults:\n  - train\n  - override algo: cpo_paper\n  - _self_\nsteps: 1e6\nout: é\n"
    (tmp_path / "mine.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    config = yaml.safe_load(call("train", "--config-dir", ".", "--config-name", "mine", "--cfg", "job")[1])
    assert (config["algo"]["name"], config["algo"]["margin"], config["steps"], config["out"]) == ("cpo", 0, 1e6, "é")
    (tmp_path / "mine.yaml").write_text(text, "utf-16")
    assert "UTF-8" in call("train", "--config-dir", ".", "--config-name", "mine")[0]


def test_the_scripts_with_spaces_and_accents_in_paths(cli, tmp_path):
    trained = cli("train", "algo=cpo", "env=Planning2D-v0", "steps=2e3", "episodes=50", "out=my runs/l'été (1)")
    assert trained.stdout.splitlines()[-1].startswith("Limit ")
    cli("evaluate", "checkpoint=my runs/l'été (1)", "episodes=30", "actions=mean", "out=2027.10")
    summary = json.loads((tmp_path / "2027.10" / "evaluation.json").read_text())
    assert (summary["episodes"], summary["actions"], summary["backend"]) == (30, "mean", "native")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2027.10", "my runs"]


def test_an_infeasible_flip_exits_non_zero(call, tmp_path):
    Checkpoint(constant_policy([0.7, 1], 6), "Planning2D-v0", "native", Cost()).save(tmp_path / "é 1")
    status, text = call("flip", "candidates=[é 1]", "risk=chance", "risk.limit=0.1", "out=mix")
    assert status == 1 and text.splitlines()[-1].startswith("No mixture is feasible")


@pytest.mark.official
def test_a_checkpoint_moves_to_the_official_back_end_and_back(call, tmp_path):
    common = ["env=SafetyHopperVelocity-v1", "env.num_envs=4", "steps=2000", "episodes=20"]
    assert not call("train", *common, "env.backend=official", "out=run")[0]
    assert not call("evaluate", "checkpoint=run", "episodes=200", "out=native")[0]
    official, native = (json.loads((tmp_path / out / "evaluation.json").read_text()) for out in ("run", "native"))
    assert (official["backend"], native["backend"]) == ("official", "native")
    assert official["return"]["low"] < native["return"]["high"] and native["return"]["low"] < official["return"]["high"]
