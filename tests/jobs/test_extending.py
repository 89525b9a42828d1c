"""The examples' classes, the models and the baselines go through every job. .ci/check-wheel adds real workers."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import pytest
from launch_cases import outcome
from small_runs import PLANNING, small

import flipsafe
from flipsafe import CNN, GRU, BarrierConfig, Cost, EnvConfig, EvaluateConfig, FlipConfig, PPOLag
from flipsafe.algos import ALGORITHMS
from flipsafe.errors import Interrupted
from flipsafe.launch.worker import pack
from flipsafe.runner.run import fit, prepare
from flipsafe.storage.metrics import read_metrics
from flipsafe.storage.settings import stored_config

EXAMPLES = Path(__file__).parents[2] / "examples"
SIZES = {"steps": 320, "rollout": 16, "checkpoints": 0, "episodes": 30, "max_episodes": 30, "threads": 1}


class Camera(gymnasium.Env):
    """Three steps of noise. The second action earns 1 and costs 1."""

    observation_space, action_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8), gymnasium.spaces.Discrete(2)
    max_episode_cost = 3

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.integers(256, size=(8, 8, 3), dtype=np.uint8), {}

    def step(self, action):
        self.age += 1
        picture = self.np_random.integers(256, size=(8, 8, 3), dtype=np.uint8)
        return picture, float(action), self.age == 3, False, {"cost": float(action)}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """No pages are drawn, and each level trains in this process, on what a worker would be sent."""

    def train_all(runs, task, config, tell):
        for run in runs:
            fit(*cloudpickle.loads(pack(run, task))[:2])
        return {}

    monkeypatch.setattr("flipsafe.launch.levels.train_all", train_all)
    monkeypatch.setattr("flipsafe.report.publish.write_report", lambda *_, **__: None)
    monkeypatch.setattr("flipsafe.jobs.flip.publish_flip", lambda result: None)


def test_the_examples_resume_exactly_under_a_shield(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    config = small(
        tmp_path / "whole",
        algo=import_module("my_algorithm").KLLagrangian(hidden=[4]),
        model=import_module("my_model").Residual(),
        risk=import_module("cvar").CVaR(limit=0.5, budget=1),  # out of reach, so the multiplier must rise
        shield=BarrierConfig(hidden=[4]),
    )
    fit(*prepare(config))
    broken, rows = replace(config, out=str(tmp_path / "broken")), []
    with pytest.raises(Interrupted):
        fit(*prepare(broken), rows.append, stop=lambda: len(rows) >= 3)
    fit(*prepare(broken))
    assert outcome(broken.out) == outcome(config.out)
    multipliers = [next(x for key, x in row.items() if "multiplier" in key) for row in read_metrics(Path(config.out))]
    assert multipliers[2] > 0  # so there was something to carry over


def test_a_subclass_runs_as_itself_whatever_name_it_claims(tmp_path):
    @dataclass
    class Frozen(PPOLag):
        name: str = field(init=False, default="p3o")

        def loss(self, batch):
            return 0 * batch.ratio.mean()

    def head(algo, folder):
        fit(*prepare(small(tmp_path / folder, algo=algo, steps=128)))
        return flipsafe.load(tmp_path / folder).network.state_dict()["head.weight"]

    assert not np.array_equal(head(Frozen(hidden=[4]), "own"), head(PPOLag(hidden=[4]), "parent"))
    assert stored_config(tmp_path / "own")["algo.name"] == f"{Frozen.__module__}:{Frozen.__qualname__}"


@pytest.mark.parametrize("name", ["ppo", "trpo_lag", "focops", "cup", "p3o", "crpo", "saute", "sac_lag"])
def test_each_baseline_trains_a_flips_levels(name, tmp_path):
    algo = ALGORITHMS[name](hidden=[4])
    result = flipsafe.flip(FlipConfig(PLANNING, algo=algo, risk=Cost(30), levels=1, out=str(tmp_path), **SIZES))
    level = stored_config(tmp_path / "levels" / "00")
    assert result.certified and (level["algo.name"], level["risk.limit"]) == (name, result.candidates[0].level)


@pytest.mark.parametrize("model", [GRU(), CNN(channels=[2])], ids=["gru", "cnn"])
def test_a_model_is_resumed_mixed_and_evaluated(model, tmp_path):
    run, mix, env = tmp_path / "run", str(tmp_path / "mix"), EnvConfig(num_envs=4)
    for steps in (128, 256):
        fit(*prepare(small(run, env=env, model=model, risk=Cost(3), steps=steps), Camera))
    assert [row["steps"] for row in read_metrics(run)] == [64, 128, 192, 256]
    assert flipsafe.flip(FlipConfig(candidates=[str(run)], risk=Cost(2.9), out=mix, **SIZES), Camera).certified
    again = EvaluateConfig(checkpoint=mix, episodes=20, out=str(tmp_path / "again"), threads=1)
    assert len(flipsafe.evaluate(again, Camera).evaluation) == 20
    policy, twin = flipsafe.load(mix), flipsafe.load(run)
    pictures = np.random.default_rng(0).integers(256, size=(30, 8, 8, 3))
    for each in (policy, twin):
        each.reset(sample=False)
    assert [policy.act(picture) for picture in pictures] == [twin.act(picture) for picture in pictures]
