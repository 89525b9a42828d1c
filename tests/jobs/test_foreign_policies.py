"""Functions and ONNX models from elsewhere, as policies."""

import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from policy_zoo import BOX, DISCRETE, MULTI, OBSERVATIONS, neural

import flipsafe
from flipsafe import Cost, EnvConfig, FlipsafeError
from flipsafe.conf.defaults import choose_task
from flipsafe.envs.base import Simulation
from flipsafe.policies.base import Context
from flipsafe.policies.foreign import RECHECK, batched
from flipsafe.policies.mixture import Mixture
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.opening import fit_to
from flipsafe.storage.checkpoint import Checkpoint
from flipsafe.storage.sources import open_source

NESTED = spaces.Dict(cell=spaces.Discrete(3, start=1), image=spaces.Box(0, 255, (2, 2), np.uint8))


class Samples(Simulation):
    """Shows random observations."""

    def __init__(self, observations, actions):
        super().__init__(1)
        self.observation_space, self.action_space = observations, actions
        observations.seed(0)

    def restart(self, ids):
        pass

    def advance(self, ids, actions, out):
        assert self.action_space.contains(actions[0])

    def observe(self, ids):
        return np.stack([spaces.flatten(self.observation_space, self.observation_space.sample()) for _ in ids])


def opened(given, observations=OBSERVATIONS, actions=BOX, repeat=1):
    return open_source(given).on(Samples(observations, actions), "Test-v0", "gym", repeat).policy


def decided(policy, obs, seed=0):
    context = Context.begin(len(obs), policy.action_space, np.random.default_rng(seed), state_size=policy.state_size)
    return policy.decide(np.float32(obs), context).action


def corner(obs):
    return obs[0, 0], 5


class Counter:
    def __init__(self):
        self.count = 0

    def reset(self):
        self.count = 0

    def act(self, obs):
        self.count += 1
        return self.count / 100, 2


@pytest.mark.parametrize("many", [False, True])
def test_a_function_sees_observations_as_the_env_gives_them(many):
    seen = []

    def act(obs):
        seen.append(obs)
        return obs["cell"] - 2

    policy = opened(batched(act) if many else act, NESTED, DISCRETE)
    given, seen[:] = [NESTED.sample() for _ in range(5)], []
    actions = decided(policy, [spaces.flatten(NESTED, obs) for obs in given])
    assert actions.tolist() == [obs["cell"] - 2 for obs in given]
    images = seen[0]["image"] if many else np.stack([obs["image"] for obs in seen])
    assert images.dtype == np.uint8 and (images == [obs["image"] for obs in given]).all()


def test_a_function_may_change_its_observation_and_reuse_its_answer():
    answer, obs = np.zeros(2), np.float32(np.arange(18).reshape(3, 6) / 20)

    def act(own):
        answer[:], own[:] = corner(own), 0
        return answer

    context = Context.begin(3, BOX, np.random.default_rng(0))
    assert opened(act).decide(obs, context).action[:, 0] == pytest.approx([0, 0.3, 0.6])
    assert obs[1, 0] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("space", "answer", "action"),
    [
        (BOX, [3, -3], [1, 2]),
        (BOX, torch.tensor([[0.5, 4.0]], requires_grad=True), [0.5, 4]),
        (spaces.Box(-1, 1, (1,)), 0.25, [0.25]),
        (DISCRETE, np.array([-1.0]), -1),
        (MULTI, [[1, 1], [5, 3]], [[1, 1], [5, 3]]),
        (spaces.MultiBinary(2), np.array([True, False]), [1, 0]),
    ],
)
def test_an_answer_becomes_an_action(space, answer, action):
    taken = opened(lambda obs: answer, actions=space).act(np.zeros((2, 3)))
    assert taken.tolist() == action and taken.dtype == space.dtype


@pytest.mark.parametrize(
    ("space", "function", "message"),
    [
        (BOX, lambda obs: [0, 3, 0], r"shape \(3,\).* needs \(2,\)"),
        (BOX, lambda obs: 0.5, r"shape \(\)"),
        (BOX, lambda obs: [np.nan, 3], "NaN"),
        (BOX, lambda obs: None, "returned None"),
        (DISCRETE, lambda obs: (np.array(1), None), "return only the action"),
        (BOX, lambda obs: obs[:, 0, :2], r"IndexError.*test_foreign_policies.py, line \d+.*flipsafe.batched"),
        (BOX, batched(lambda obs: obs[0]), r"shape \(2, 3\).* needs \(1, 2\)"),
        (BOX, lambda obs, state: 0, "missing 1 required"),
        (DISCRETE, lambda obs: 3, "no action of the task's Discrete"),
        (DISCRETE, lambda obs: 0.5, "returned 0.5"),
        (DISCRETE, lambda obs: [0.1, 0.2, 0.3, 0.4], r"shape \(4,\)"),
        (MULTI, lambda obs: [[0, 0], [0, 0]], "no action of the task's MultiDiscrete"),
        (BOX, Counter, "is the class Counter"),
        (BOX, Counter(), "is a Counter, not a function"),
        (BOX, "math:pi", "math:pi is a float"),
        (BOX, "math:sqrtt", "The nearest is 'sqrt'"),
    ],
)
def test_a_wrong_function_gets_a_short_error_at_once(space, function, message):
    with pytest.raises(FlipsafeError, match=message):
        opened(function, actions=space)


def test_the_global_generators_follow_the_seed_in_any_thread_and_are_left_alone():
    def draw(obs=None):
        return np.random.normal() / 9 + random.random() / 9, 3 + torch.rand(()).item()  # noqa: NPY002

    def from_the_start(between):
        np.random.seed(1), random.seed(1), torch.manual_seed(1)  # noqa: NPY002
        return draw(), between(), draw()

    policy = opened(draw)
    play = partial(decided, policy, np.zeros((40, 6)))
    before, alone, after = from_the_start(lambda: [play(seed) for seed in range(8)])
    assert (before, None, after) == from_the_start(lambda: None)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(play, range(8))), alone)
    assert not policy.sequential and len(np.unique(np.array(alone)[..., 0])) == 320


def test_a_functions_own_generators_follow_the_seed_too():
    rng, legacy, space = np.random.default_rng(), np.random.RandomState(), spaces.Box(0, 0.3, ())
    policy = opened(lambda obs: (rng.random() / 3 + legacy.rand() / 3 + space.sample(), 2))
    first, other, again = (decided(policy, np.zeros((9, 6)), seed)[:, 0] for seed in (0, 1, 0))
    assert not policy.sequential and (first == again).all() and len({*first, *other}) == 18


@pytest.mark.parametrize("wrap", [lambda act: act, partial, batched])
def test_an_object_with_reset_plays_one_episode_at_a_time(wrap):
    policy = opened(wrap(Counter().act), repeat=2)
    for _ in range(2):
        policy.reset()
        assert [policy.act(np.zeros(6))[0] for _ in range(5)] == pytest.approx([0.01, 0.01, 0.02, 0.02, 0.03])
    assert Mixture([neural(np.random.default_rng(0)), policy], [0.5, 0.5]).sequential
    with pytest.raises(FlipsafeError, match="one episode at a time"):
        decided(policy, np.zeros((2, 6)))


def test_hidden_state_is_noticed_early_or_late():
    last, calls = [0.0], []

    def smooth(obs):
        last[0] = (last[0] + np.tanh(obs[0, 0])) / 2
        return last[0], 2

    def tiring(obs):
        calls.append(1)
        return len(calls) > 50, 2

    assert opened(smooth).sequential and not opened(corner).sequential
    policy = opened(tiring)
    with pytest.raises(FlipsafeError, match=r"keeps a state between calls. Give it a reset\(\)"):
        for _ in range(RECHECK):
            policy.act(np.zeros(6))


def test_a_loaded_policys_act_stands_for_the_policy():
    policy = neural(np.random.default_rng(0), budget=2.0)
    assert opened(policy.act) is policy
    with pytest.raises(FlipsafeError, match="Wrong task"):
        opened(policy, actions=DISCRETE)


def test_a_mixture_names_its_function_and_never_imports_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "steering.py").write_text("def act(obs):\n    return 0.5, 3\n")
    digest, members = open_source("steering:act").digest, [opened("steering.py:act"), opened(corner, repeat=2)]
    Checkpoint(Mixture(members, [0.5, 0.5]), "Test-v0", "gym", Cost()).save(tmp_path / "mixture")
    del sys.modules["steering"]
    for functions in ([], [corner]):
        with pytest.raises(FlipsafeError, match=r"add 'functions=\[steering:act,.*:corner\]'"):
            flipsafe.load("mixture", functions=functions)
    assert "steering" not in sys.modules

    reopened = flipsafe.load("mixture", functions=[corner, "steering:act"])
    assert [(member.act(np.ones(6)).tolist(), member.repeat) for member in reopened.members] == [
        ([0.5, 3], 1),
        ([1, 5], 2),
    ]
    assert flipsafe.load("mixture", functions=[corner, lambda obs: (0, 7)]).members[0].act(np.ones(6))[1] == 7
    (tmp_path / "steering.py").write_text("def act(obs):\n    return 0.6, 3\n")
    assert open_source("steering:act").digest != digest
    del sys.modules["steering"]


def write_model(path, inputs, nodes, weights=None, **options):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> policy {inputs} {{ {nodes} }}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in (weights or {}).items())
    onnx.save(model, path, **options)
    return path


@pytest.mark.parametrize("shape", ["N, 6", "N, 2, 3", "1, 6", "1, 2, 3", "2, 3", "6"])
def test_a_plain_model_acts_and_a_mixture_holds_it_whole(shape, tmp_path):
    weight, obs = np.random.default_rng(0).normal(size=(6, 2)), np.float32(np.random.default_rng(1).normal(size=(5, 6)))
    path = write_model(
        tmp_path / "policy.onnx",
        f"(double[{shape}] x) => (double[M, 6] value, double[M, 2] actions)",
        "s = Constant<value_ints = [-1, 6]>() value = Reshape(x, s) actions = MatMul(value, w)",
        {"w": weight},
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    Checkpoint(Mixture([opened(path)], [1.0]), "Test-v0", "gym", Cost()).save(tmp_path / "mixture")
    (tmp_path / "weights").unlink()
    expected = (obs @ weight).clip(BOX.low, BOX.high)
    np.testing.assert_allclose(decided(flipsafe.load(tmp_path / "mixture"), obs), expected, rtol=1e-6)
    with pytest.raises(FlipsafeError, match="is damaged"):
        open_source(path)


@pytest.mark.parametrize(
    ("inputs", "nodes"),
    [
        ("(int64[N] cell) => (int64[N] y)", "two = Constant<value_int = 2>() y = Sub(cell, two)"),
        (
            "(float[N, 3] cell) => (int64[N, 1] y)",
            "one = Constant<value_int = 1>() k = ArgMax<axis = 1>(cell) y = Sub(k, one)",
        ),
        (
            "(float[N, 7] flat) => (float[N, 1] y)",
            "w = Constant<value = float[7, 1] {-1, 0, 1, 0, 0, 0, 0}>() y = MatMul(flat, w)",
        ),
    ],
)
def test_a_plain_model_reads_a_dict_by_key_or_flat(inputs, nodes, tmp_path):
    policy = opened(write_model(tmp_path / "policy.onnx", inputs, nodes), NESTED, DISCRETE)
    assert [policy.act(NESTED.sample() | {"cell": cell}) for cell in (3, 1, 2)] == [1, -1, 0]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("(float[N, 5] x) => (float[N, 5] y)", r"Wrong task: .* \['N', 5\]"),
        ("(float[N, 3, 2] x) => (float[N, 3, 2] y)", "Wrong task"),
        ("(float[N, 6] x) => (float[N, 6] y)", r"returned the shape \(1, 6\)"),
        ("(float[N, 6] x, float[N, 4] h) => (float[N, 6] y)", "Wrap it in a function"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(inputs, message, tmp_path):
    with pytest.raises(FlipsafeError, match=message):
        opened(write_model(tmp_path / "policy.onnx", inputs, "y = Identity(x)"))


def test_a_model_inside_a_policy_file_reads_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    signature, weights = "(float[N, 6] x) => (float[N, 2] y)", {"w": np.ones((6, 2), np.float32)}
    policy = opened(path := write_model(tmp_path / "policy.onnx", signature, "y = MatMul(x, w)", weights, **options))
    policy.model.data = path.read_bytes()  # which points to the file "weights"
    Checkpoint(policy, "Test-v0", "gym", Cost()).save(tmp_path / "policy")
    with pytest.raises(FlipsafeError, match="no ONNX model that onnxruntime can run"):
        flipsafe.load("policy")


def test_the_evaluator_gives_an_object_with_memory_whole_episodes():
    class Recording(Counter):
        def reset(self):
            lengths.append(self.count)
            super().reset()

    lengths, task = [], choose_task(EnvConfig("Planning2D-v0"), None)
    (checkpoint,) = fit_to(task, [open_source(Recording().act)], EnvConfig())
    lengths.clear()
    played = Evaluator(task, [Cost()], threads=2).play(checkpoint.policy, 3, np.random.SeedSequence(0))
    assert lengths[1:4] == played.columns["length"].tolist()


def test_the_stable_baselines3_example(tmp_path, monkeypatch):
    pytest.importorskip("stable_baselines3")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.chdir(tmp_path)
    import sb3_policy

    alone, mixed = sb3_policy.main(steps=64, episodes=40)
    assert len(alone.evaluation) == 40 and (alone.out / "report.html").exists()
    assert [candidate.checkpoint for candidate in mixed.candidates] == ["sb3_policy:bold", "sb3_policy:timid"]
    assert mixed.certified  # so little training leaves the cart too slow to skid
