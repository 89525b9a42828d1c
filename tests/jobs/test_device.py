"""`device=cuda`, on a GPU if there is one, and always on a stand-in that keeps a GPU's rules."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stand_in_gpu
import torch
from scipy import stats

import flipsafe
from flipsafe.algos import CPO, CUP, FOCOPS, P3O, Assured, PPOLag, SACLag
from flipsafe.barrier.config import BarrierConfig
from flipsafe.errors import Interrupted
from flipsafe.models import devices
from flipsafe.models.config import CNN, GRU, MLP
from flipsafe.policies.barriers import Barrier
from flipsafe.policies.base import Context
from flipsafe.policies.networks import Mlp
from flipsafe.policies.neural import NeuralPolicy, Normaliser
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Chance
from flipsafe.runner.gpu_rollout import GpuPolicy
from flipsafe.runner.run import fit, prepare
from flipsafe.storage.folder import claim
from flipsafe.storage.metrics import read_metrics
from flipsafe.storage.run_files import saved_state

BATCH = 64


@pytest.fixture(params=["stand-in", "real"])
def gpu(request, monkeypatch):
    if request.param == "real" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    with stand_in_gpu.install(monkeypatch) if request.param == "stand-in" else nullcontext():
        yield


class Lights(gym.Env):
    """Small images, and episodes that end both ways."""

    observation_space = gym.spaces.Box(0, 1, (4, 4))
    action_space = gym.spaces.Box(-0.1, 0.1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.random((4, 4), np.float32), {}

    def step(self, action):
        assert action in self.action_space
        self.age += 1
        obs = self.np_random.random((4, 4), np.float32)
        return obs, float(action[0]), bool(obs[0, 0] > 0.9), self.age >= 6, {"cost": float(action[0] > 0.05)}


def train(out, device, updates=4, factory=None, stop=bool, **settings):
    """Returns the saved state. Calibration and the choice among checkpoints run on the CPU, so they are kept short."""
    env = flipsafe.EnvConfig(None if factory else "Planning2D-v0", num_envs=8)
    settings = {"algo": PPOLag([8]), "threads": 1, "episodes": 2, "checkpoints": 0, "rollout": 8} | settings
    fit(
        *prepare(flipsafe.TrainConfig(env, out=str(out), device=device, steps=updates * BATCH, **settings), factory),
        stop=stop,
    )
    return saved_state(out)


def barrier(**settings):
    return BarrierConfig(hidden=[8], memory=500, **settings)


RUNS = {
    "ppo_lag": {"algo": PPOLag([8], charge_falls=True, grid=0), "risk": Chance(0.1, budget=2)},
    "cup": {"algo": CUP([8], grid=3)},
    "cpo": {"algo": CPO([8], solver_steps=2, grid=0)},
    "sac_lag": {"algo": SACLag([8], minibatch=16, updates=0.04, grid=0)},
    "finite shield": {"shield": barrier(), "risk": Chance(0.1, budget=1)},
    "continuous shield": {"shield": barrier(grid=0)},
    "gru": {"model": GRU(), "algo": FOCOPS([8], passes=1)},
    "cnn": {"model": CNN(channels=[2]), "factory": Lights, "algo": P3O([8], initial_std=2)},
    "finite sac_lag": {"algo": SACLag([8], minibatch=16, updates=0.04, grid=2)},
    "assured": {"algo": Assured([8]), "shield": barrier()},
}


@pytest.fixture(autouse=True)
def few_barrier_steps(monkeypatch):
    monkeypatch.setattr("flipsafe.barrier.critic.FEWEST_STEPS", 2)


def assert_same(state, other):
    assert state.keys() == other.keys()
    for name, array in state.items():
        np.testing.assert_array_equal(array, other[name], name)


def test_the_stand_in_keeps_a_gpus_rules(monkeypatch):
    with stand_in_gpu.install(monkeypatch):
        there = torch.ones(2, device="cuda") * 2
        with pytest.raises(AssertionError, match="mixes"):
            there + torch.ones(2)
        with pytest.raises(AssertionError, match="array"):
            there.numpy()
        assert there.to("cpu").numpy().tolist() == [2, 2]
        graphs = devices.Graphs("cuda")
        with pytest.raises(AssertionError, match="captured"):
            for _ in range(devices.WARM_UP + 1):
                graphs.call(lambda x: x.sum().item(), there)


def test_a_graph_follows_its_arguments_and_skips_python(gpu):
    calls, total = [], torch.zeros((), device="cuda")

    def add(x, weight):
        calls.append(len(x))
        return total.add_(weight * x.sum()) * 2

    graphs, expected = devices.Graphs("cuda"), 0
    for k in range(12):
        expected += k * k * (1 + k % 2)
        assert graphs.call(add, torch.full((1 + k % 2,), float(k), device="cuda"), float(k)).item() == 2 * expected
    assert calls == [1, 2] * (devices.WARM_UP + 1)


@pytest.mark.parametrize("name", RUNS)
def test_graphs_change_no_result(name, gpu, tmp_path, monkeypatch):
    captured, capture = set(), devices.Graphs._capture

    def noting(self, function, inputs):
        captured.add(type(function.__self__).__name__)
        return capture(self, function, inputs)

    monkeypatch.setattr(devices.Graphs, "_capture", noting)
    replayed = train(tmp_path / "replayed", "cuda", 3, **RUNS[name])
    assert captured > {"GpuPolicy"}
    monkeypatch.setattr(devices, "MOST_GRAPHS", 0)
    assert_same(replayed, train(tmp_path / "plain", "cuda", 3, **RUNS[name]))


@pytest.mark.parametrize("name", ["cpo", "sac_lag", "continuous shield", "gru"])
def test_a_run_moves_between_devices(name, gpu, tmp_path):
    states = [train(tmp_path, device, k, **RUNS[name]) for k, device in enumerate(("cuda", "cpu", "cuda"), 1)]
    assert [row["steps"] for row in read_metrics(tmp_path)] == [BATCH, 2 * BATCH, 3 * BATCH]
    layouts = [{key: (x.dtype, x.ndim) for key, x in state.items()} for state in states]
    assert layouts[0] == layouts[1] == layouts[2]
    assert flipsafe.load(tmp_path).act([0] * 6).shape == (2,)


def test_a_resumed_run_is_the_same_run(gpu, tmp_path):
    with pytest.raises(Interrupted):
        train(tmp_path / "parts", "cuda", 3, stop=lambda: True)
    assert_same(train(tmp_path / "parts", "cuda", 3), train(tmp_path / "whole", "cuda", 3))


def test_sizes_follow_the_device_and_stay_with_the_run(tmp_path, monkeypatch):
    def sizes(device, **settings):
        env = flipsafe.EnvConfig("SafetyPointGoal1-v0", action_repeat=1)
        config, _ = prepare(flipsafe.TrainConfig(env, device=device, **settings))
        return config, (config.env.num_envs, config.rollout, config.algo.minibatch)

    monkeypatch.chdir(tmp_path)
    (on_cpu, small), (on_gpu, large) = sizes("cpu"), sizes("cuda")
    assert small == (256, 64, 1024) == sizes("cuda", shield=BarrierConfig())[1]
    assert large[0] == 4096 and large[2] > 1024
    assert sizes("cuda", algo=PPOLag(minibatch=100))[1] == (*large[:2], 100)
    assert on_cpu.out == on_gpu.out
    with claim(Path(on_gpu.out), on_gpu):
        assert sizes("cpu")[1] == large


SEEN = []


class Reading(torch.nn.Linear):
    def forward(self, x):
        SEEN.append((x.is_cuda, float(x.sum())))
        return super().forward(x)


@dataclass
class OwnModel(MLP):
    def build(self, inputs, hidden):
        return Reading(inputs.size, 4)


@dataclass
class OwnLoss(PPOLag):
    def loss(self, batch):
        SEEN.append(batch.ratio.is_cuda)
        return super().loss(batch)


@dataclass
class CapturedLoss(OwnLoss):
    capturable = True


def test_a_users_code_runs_at_every_step_unless_it_asks_for_graphs(gpu, tmp_path):
    for kind, calls in ((OwnLoss, 8), (CapturedLoss, devices.WARM_UP + 1)):
        SEEN.clear()
        train(tmp_path / kind.__name__, "cuda", 2, algo=kind([8], passes=2))  # of 2 minibatches each
        assert [True] * calls == SEEN
    SEEN.clear()
    train(tmp_path / "model", "cuda", 2, model=OwnModel())
    assert sum(there for there, _ in SEEN) > 2 * (8 + 4 + 4)  # acting, the actor's steps and the critic's


def constant(outputs):
    return Mlp([np.zeros((1, len(outputs)), np.float32)], [np.array(outputs, np.float32)])


def draws(acting, policy):
    context = Context.begin(4000, policy.action_space, np.random.default_rng(0))
    acting.follow(policy, context.rng)
    return np.concatenate([acting.decide(np.zeros((4000, 1), np.float32), context).action for _ in range(5)])


def test_actions_have_the_policys_distribution(gpu):
    acting, line, three = GpuPolicy("cuda"), gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(3)
    normaliser = Normaliser(np.arange(1), 0, np.zeros(1, np.float32), np.ones(1, np.float32))
    for mean, std in ((1, 0.5), (-2, 3)):
        gaussian = NeuralPolicy(line, line, 1, normaliser, constant([mean]), np.log([std]))
        assert stats.kstest(draws(acting, gaussian)[:, 0], stats.norm(mean, std).cdf).pvalue > 1e-3

    chances = np.array([0.1, 0.2, 0.7])
    softmax = NeuralPolicy(line, three, 1, normaliser, constant(np.log(chances)), action_set=np.arange(3))
    danger = Barrier(normaliser, constant([-2, -1, 2]), np.arange(3))  # b is 0.12, 0.27 and 0.88
    for policy, expected in (
        (softmax, chances),
        (Shielded(softmax, danger, 0.5), [1 / 3, 2 / 3, 0]),
        (Shielded(softmax, danger, 0.05), [1, 0, 0]),
        (Shielded(softmax, danger, 0.05, explore=0.6), [0.6, 0.2, 0.2]),
    ):
        assert np.bincount(draws(acting, policy), minlength=3) / 20_000 == pytest.approx(expected, abs=0.015)
