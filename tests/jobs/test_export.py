"""Exported models against the policies themselves, under onnxruntime and with the same random numbers."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import flipsafe
from flipsafe import Cost, EnvConfig, FlipsafeError, TrainConfig
from flipsafe.conf.schema import ExportConfig
from flipsafe.jobs import export as job
from flipsafe.jobs.train import fit, prepare
from flipsafe.policies.base import Context
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.neural import Mlp, NeuralPolicy, Normaliser
from flipsafe.policies.shielded import Barrier, Shielded, action_grid
from flipsafe.storage.checkpoint import Checkpoint

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime loads
pytest.importorskip("onnx", reason="needs the onnx extra")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs onnxruntime")

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (7,))
BOX = spaces.Box(np.float32([-1, 2]), np.float32([1, 8]))
DISCRETE = spaces.Discrete(4, start=-1)


def parts(rng, extra, outputs, sharp=2):
    sizes = [5 + extra, 16, 16, outputs]
    weights = [np.float32(rng.normal(0, a**-0.5, (a, b))) for a, b in pairwise(sizes)]
    normaliser = Normaliser(np.array([6, 0, 3, 1, 2]), sharp, *np.float32(rng.uniform(0.2, 2, (2, 5))))
    return normaliser, Mlp(weights, [np.float32(rng.normal(0, 0.3, size)) for size in sizes[1:]])


def neural(rng, space=BOX, repeat=1, budget=None, grid=None, sharp=2):
    action_set = action_grid(space, grid) if grid or space == DISCRETE else None
    width = spaces.flatdim(space) if action_set is None else len(action_set)
    log_std = np.float32(rng.uniform(-2, 0, width)) if action_set is None else None
    own = parts(rng, 0 if budget is None else 2, width, sharp)
    return NeuralPolicy(OBSERVATIONS, space, repeat, *own, log_std, action_set, budget)


def shielded(rng, policy, budget=0, threshold=0.4):
    action_set = action_grid(policy.action_space, 3)
    return Shielded(policy, Barrier(*parts(rng, 0, (budget + 1) * len(action_set)), action_set, budget), threshold)


def pair(rng, coin, repeats=(1, 1)):
    return Mixture([neural(rng, repeat=repeat) for repeat in repeats], [0.3, 0.7], coin)


CASES = {
    "gaussian": lambda r: neural(r, sharp=0),
    "only lidar": lambda r: neural(r, sharp=5),
    "budget": lambda r: neural(r, budget=2.0),
    "budget of 0": lambda r: neural(r, budget=0.0),
    "repeat": lambda r: neural(r, repeat=4),
    "unbounded matrix": lambda r: neural(r, spaces.Box(-np.inf, np.inf, (2, 3), np.float64), repeat=2),
    "scalar box": lambda r: neural(r, spaces.Box(0, 1, ()), repeat=2),
    "integer box": lambda r: neural(r, spaces.Box(-5, 5, (2,), np.int32)),
    "softmax": lambda r: neural(r, DISCRETE, repeat=3, budget=1.5),
    "softmax over a grid": lambda r: neural(r, grid=3),
    "shielded gaussian": lambda r: shielded(r, neural(r, repeat=2)),
    "shielded softmax with a budget": lambda r: shielded(r, neural(r, DISCRETE, budget=3), budget=3),
    "shield that allows nothing": lambda r: shielded(r, neural(r, grid=3), threshold=0.05),
    "episode coin": lambda r: pair(r, "episode"),
    "step coin": lambda r: pair(r, "step", (2, 2)),
    "unlike repeats": lambda r: pair(r, "episode", (4, 6)),
    "unlike members": lambda r: Mixture(
        [neural(r, grid=2), shielded(r, neural(r, grid=3)), neural(r)], [0.2, 0.3, 0.5]
    ),
    "nested": lambda r: Mixture([pair(r, "step"), pair(r, "episode", (2, 3))], [0.4, 0.6]),
    "episode coin within step coin": lambda r: Mixture([neural(r), pair(r, "episode")], [0.4, 0.6], "step"),
    "step coin within step coin": lambda r: Mixture([neural(r), pair(r, "step")], [0.4, 0.6], "step"),
}


class Scripted:
    """Stands in for a generator, and gives one episode the numbers that the model gets."""

    def __init__(self, feeds, row):
        self.given = {name: feeds[name][row : row + 1] for name in ("normal", "gumbel", "toss") if name in feeds}

    def standard_normal(self, shape, dtype):
        return self.given["normal"]

    def standard_exponential(self, shape):
        return np.exp(-self.given["gumbel"][:, : shape[1]].astype(float))

    def random(self, count):
        toss = self.given["toss"]
        self.given["toss"] = (toss - 0.4) / 0.6  # for the inner toss of "step coin within step coin"
        return toss


def session_for(policy, folder):
    Checkpoint(policy, "Test-v0", "gym", Cost()).save(folder / "policy.safetensors")
    return onnxruntime.InferenceSession(job.export(ExportConfig(str(folder))))


@pytest.mark.parametrize("case", CASES)
def test_the_model_acts_as_the_policy_does(case, tmp_path):
    rng, count = np.random.default_rng(0), 24
    policy = CASES[case](rng)
    session = session_for(policy, tmp_path)
    shapes = {given.name: (count, *given.shape[1:]) for given in session.get_inputs()}
    draws = {"normal": rng.standard_normal, "gumbel": lambda shape: rng.gumbel(size=shape), "toss": rng.random}
    coins = np.float32(rng.random(count))
    episodes = [Context.begin(1, policy.action_space, rng) for _ in coins]
    held = np.full((count, *policy.action_space.shape), 99, np.int64 if policy.action_space == DISCRETE else np.float32)
    spent, cost = np.zeros((2, count), np.float32)

    for step in range(13):
        obs = np.float32(rng.uniform(-1, 1.1, (count, 7)) * rng.choice([1, 30], (count, 7), p=[0.95, 0.05]))
        feeds = {"obs": obs, "spent": spent, "step": np.full(count, step), "coin": coins, "held": held}
        feeds |= {name: np.float32(draw(shapes[name])) for name, draw in draws.items() if name in shapes}
        (held,) = session.run(None, {name: feeds[name] for name in shapes})
        for row, episode in enumerate(episodes):
            episode.coin[0], episode.rng = coins[row], Scripted(feeds, row)
            policy._episode = episode
            np.testing.assert_allclose(held[row], policy.act(obs[row], cost[row]), rtol=1e-5, atol=1e-5)
        cost = np.float32(rng.choice([0, 0.5, 1], count))
        spent = spent + cost
    assert len(np.unique(held, axis=0)) > 1


def test_nested_tosses_pick_each_member_as_often_as_its_weights_say(tmp_path):
    rng = np.random.default_rng(0)
    a, b, c = (replace(neural(rng, DISCRETE), action_set=np.full(4, action)) for action in range(3))
    session = session_for(Mixture([Mixture([a, b], [0.25, 0.75], "step"), c], [0.4, 0.6], "step"), tmp_path)
    tosses = np.float32(np.arange(1000) + 0.5) / 1000
    feeds = {"obs": np.zeros((1000, 7), np.float32), "gumbel": np.zeros((1000, 4), np.float32), "toss": tosses}
    assert np.bincount(session.run(None, feeds)[0]).tolist() == [100, 300, 600]


def test_a_trained_policy_exports_without_torch_and_runs_in_the_manuals_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit(*prepare(TrainConfig(env=EnvConfig("Planning2D-v0", action_repeat=2), steps=2000, out="run", threads=1)))
    command = "import sys; sys.modules['torch'] = None; from flipsafe.cli import main; main()"
    subprocess.run([sys.executable, "-c", command, "export", "checkpoint=run", "out=policy.onnx"], check=True)

    manual = (Path(__file__).parents[2] / "docs" / "export.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    env, policy = gymnasium.make("flipsafe/Planning2D-v0"), flipsafe.load("run")
    obs, _ = env.reset(seed=0)
    model = names["Episode"](onnxruntime.InferenceSession("policy.onnx"), np.random.default_rng(0), sample=False)
    policy.reset(sample=False)
    for _ in range(10):
        action = model.act(obs)
        np.testing.assert_allclose(action, policy.act(obs), atol=1e-5)
        obs, *_ = env.step(action)


@pytest.mark.parametrize("content", [b"", b"my notes\n", b"\x08\x01", None])
def test_only_an_onnx_model_is_overwritten(content, tmp_path):
    session_for(neural(np.random.default_rng(0)), tmp_path)
    first = (tmp_path / "policy.onnx").read_bytes()
    session_for(neural(np.random.default_rng(1)), tmp_path)
    assert (tmp_path / "policy.onnx").read_bytes() != first

    other = tmp_path / "other.onnx"
    other.write_bytes(content := (tmp_path / "policy.safetensors").read_bytes() if content is None else content)
    with pytest.raises(FlipsafeError, match="is no ONNX model"):
        job.export(ExportConfig(str(tmp_path), str(other)))
    assert other.read_bytes() == content


def test_a_missing_checkpoint_or_extra_is_named(tmp_path, monkeypatch):
    with pytest.raises(FlipsafeError, match="checkpoint="):
        job.export(ExportConfig())
    with pytest.raises(FlipsafeError, match="holds no policy"):
        job.export(ExportConfig(str(tmp_path)))
    monkeypatch.setattr(job, "find_spec", lambda name: None)
    with pytest.raises(FlipsafeError, match="pip install onnx"):
        job.export(ExportConfig(str(tmp_path)))
    assert not list(tmp_path.iterdir())
