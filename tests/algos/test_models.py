"""Each kind of network learns what only it can, and goes through everything that the MLP does."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from training import learn

import flipsafe
from flipsafe import CNN, CPO, GRU, MLP, Cost, EnvConfig, FlipsafeError, ModelConfig, NoRisk, PPOLag, TrainConfig
from flipsafe.algos import ALGORITHMS
from flipsafe.algos.common.config import OnPolicyConfig
from flipsafe.barrier.config import BarrierConfig
from flipsafe.envs.base import Simulation
from flipsafe.errors import Interrupted
from flipsafe.runner.run import fit, prepare


class Recall(Simulation):
    """A sign shows at the first of four steps. At the last, naming it earns 1, and a wrong answer costs 1."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.rng, self.sign = np.random.default_rng(0), np.zeros(num_envs, int)

    def restart(self, ids):
        self.sign[ids] = self.rng.integers(2, size=len(ids))

    def advance(self, ids, actions, out):
        last, right = self.age[ids] == 3, actions[ids] == self.sign[ids]
        out.reward[ids], out.cost[ids], out.terminated[ids] = last & right, last & ~right, last

    def observe(self, ids):
        return np.column_stack([(2 * self.sign[ids] - 1) * (self.age[ids] == 0), self.age[ids] == 3])


class Stripe(Recall):
    """One step. A short bar lies somewhere in a noisy picture; saying whether it is upright earns 1."""

    observation_space = spaces.Box(0, 255, (10, 10, 1), np.uint8)

    def advance(self, ids, actions, out):
        right = actions[ids] == self.sign[ids]
        out.reward[ids], out.cost[ids], out.terminated[ids] = right, ~right, True

    def observe(self, ids):
        pictures = self.rng.integers(60, size=(len(ids), 10, 10))
        (row, column), upright = self.rng.integers(8, size=(2, len(ids))), self.sign[ids]
        for k in range(3):
            pictures[np.arange(len(ids)), row + k * upright, column + k * (1 - upright)] = 255
        return pictures.reshape(len(ids), -1)


class Switches(Recall):
    """One step, in which each of two switches earns 1 in one position, which the sign decides."""

    def __init__(self, num_envs, space, answers):
        super().__init__(num_envs)
        self.action_space, self.answers = space, np.array(answers)

    def advance(self, ids, actions, out):
        assert all(map(self.action_space.contains, actions[:3]))
        out.reward[ids], out.terminated[ids] = (actions[ids] == self.answers[self.sign[ids]]).sum(1), True


def score(env, config, model, updates, decisions, risk=None):
    algorithm, rollout = learn(env, config, risk or Cost(0.1), updates, decisions, model=model)
    return rollout.collect(algorithm.policy(), 40).episodes["return"].mean()


@pytest.mark.parametrize("config", [PPOLag([16, 16], lr=0.01), CPO([16, 16], fisher_samples=240)], ids=["ppo", "cpo"])
def test_a_gru_remembers_what_an_mlp_cannot(config):
    # Six decisions a batch, so that episodes straddle the batches.
    assert score(Recall(64), config, GRU(), 35, 6) > 0.9
    assert score(Recall(64), config, MLP(), 35, 6) < 0.6


def test_a_cnn_learns_to_see():
    config = PPOLag([32], lr=5e-3, critic_passes=1, minibatch=128)
    assert score(Stripe(64), config, CNN(channels=[8, 8]), 25, 4) > 0.9


@pytest.mark.parametrize(
    ("space", "answers"),
    [(spaces.MultiDiscrete([3, 4], start=[-1, 5]), [[1, 5], [-1, 7]]), (spaces.MultiBinary(2), [[0, 1], [1, 0]])],
)
def test_actions_of_several_parts_are_learnt(space, answers):
    assert score(Switches(64, space, answers), PPOLag([8], lr=0.02), MLP(), 15, 4, NoRisk()) > 1.85


@pytest.mark.parametrize("name", [name for name, kind in ALGORITHMS.items() if issubclass(kind, OnPolicyConfig)])
@pytest.mark.parametrize("model", [MLP("tanh", True), GRU(), CNN(channels=[2])], ids=lambda model: model.name)
def test_every_on_policy_algorithm_moves_every_layer_of_every_model(name, model):
    env = Recall(16) if type(model) is GRU else Stripe(16)
    algorithm, rollout = learn(env, ALGORITHMS[name]([4, 4]), Cost(1), 0, 8, model=model)
    before = algorithm.policy().network.state_dict()
    for _ in range(3):
        algorithm.update(rollout.collect(algorithm.policy(), 8), 0.0)
    after = algorithm.policy().network.state_dict()
    assert all(np.isfinite(after[key]).all() and (before[key] != after[key]).any() for key in before)


class Fourier(nn.Module):
    """Has all that a user's module may: a random buffer, a frozen parameter, an unused one, and dropout."""

    def __init__(self, inputs):
        super().__init__()
        self.register_buffer("waves", torch.randn(inputs, 8))
        self.phase, self.unused = nn.Parameter(torch.rand(8), requires_grad=False), nn.Parameter(torch.ones(1))
        self.rest = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5))

    def forward(self, x):
        return self.rest((x @ self.waves + self.phase).sin())


@dataclass
class Own(ModelConfig):
    def build(self, inputs, hidden):
        return Fourier(inputs.size)


def planning(out, **settings):
    env = EnvConfig("Planning2D-v0", num_envs=8)
    return TrainConfig(env, out=str(out), steps=384, rollout=16, checkpoints=0, episodes=4, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": GRU(), "algo": PPOLag([8]), "shield": BarrierConfig([8])},
        {"model": GRU(), "algo": CPO([8])},
        {"model": Own(), "algo": CPO([8])},
        {"model": Own(), "algo": PPOLag([8])},
    ],
    ids=["shielded gru", "gru", "own with cpo", "own with ppo"],
)
def test_a_stopped_run_ends_as_an_unbroken_one_does(settings, tmp_path):
    callers = torch.get_rng_state()
    fit(*prepare(planning(tmp_path / "whole", threads=2, **settings)))
    with pytest.raises(Interrupted):
        fit(*prepare(planning(tmp_path / "broken", threads=1, **settings)), stop=lambda: True)
    fit(*prepare(planning(tmp_path / "broken", threads=1, **settings)))
    assert torch.equal(callers, torch.get_rng_state())
    policies = [flipsafe.load(tmp_path / name, model=settings["model"]) for name in ("whole", "broken")]
    whole, broken = (getattr(policy, "policy", policy).network.state_dict() for policy in policies)
    assert whole["head.weight"].any() and all(np.array_equal(whole[name], broken[name]) for name in whole)


def test_init_takes_a_policy_of_the_same_model_only(tmp_path):
    fit(*prepare(planning(tmp_path / "first", model=GRU(), algo=PPOLag([8]))))
    init = {"init": str(tmp_path / "first"), "algo": PPOLag([8], lr=1e-12)}
    with pytest.raises(FlipsafeError, match="model=gru"):
        fit(*prepare(planning(tmp_path / "second", **init)))
    fit(*prepare(planning(tmp_path / "second", model=GRU(), **init)))
    first, second = (flipsafe.load(tmp_path / name).network.state_dict() for name in ("first", "second"))
    assert all(second[name] == pytest.approx(first[name], abs=1e-6) for name in first)


def test_a_cnn_refuses_what_is_no_image(tmp_path):
    with pytest.raises(FlipsafeError, match="needs an image"):
        fit(*prepare(planning(tmp_path, model=CNN())))
