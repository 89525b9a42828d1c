"""Episodes of a user's environment are independent and follow the seed, or flipsafe says that they are not."""

# ruff: noqa: NPY002 - the global generator is what is tested

import random
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
import scipy.stats
import torch
from gymnasium import spaces
from user_envs import build, constant

from flipsafe.envs import user
from flipsafe.envs.hosted import costs
from flipsafe.envs.hosted.vector import InWorkers
from flipsafe.errors import FlipsafeError

MODULE_DICE = np.random.default_rng(0)


class Toss(gymnasium.Env):
    """One step, which pays a uniform draw and always shows the same."""

    observation_space = action_space = spaces.Box(0, 1, (1,))

    def __init__(self, **parts):
        self.parts = parts
        self.dice = self.call("make")

    def call(self, part, *arguments):
        return self.parts[part](self, *arguments) if part in self.parts else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.dice = self.call("restart", seed) or self.dice
        return np.zeros(1), {}

    def step(self, action):
        draw = self.call("draw") if "draw" in self.parts else self.dice.random()
        return np.zeros(1), float(draw), True, False, {"cost": 0}


def toss(**parts):
    return partial(Toss, **parts)


def hidden_in_a_closure(env):
    dice = random.Random(1)
    return {"parts": [lambda: dice.random()]}


def library_draw(env):
    return eval("np.random.random()")  # no reading of the code shows this


class LocalDice(Toss):
    def reset(self, *, seed=None, options=None):
        self.draw = np.random.default_rng(seed or 0).random() < 0.5
        return np.zeros(1), {}


MENDED = {
    "as Gymnasium asks": toss(draw=lambda env: env.np_random.random()),
    "own Generator": toss(make=lambda env: np.random.default_rng(42)),
    "own RandomState": toss(make=lambda env: np.random.RandomState(42)),
    "own, unseeded": toss(make=lambda env: np.random.default_rng()),
    "own, deep inside": toss(make=hidden_in_a_closure, draw=lambda env: env.dice["parts"][0]()),
    "own, of torch": toss(
        make=lambda env: torch.Generator().manual_seed(1), draw=lambda env: torch.rand(1, generator=env.dice)
    ),
    "a module's": toss(draw=lambda env: MODULE_DICE.random()),
    "a space's": toss(draw=lambda env: env.observation_space.sample()[0]),
    "NumPy's": toss(make=lambda env: np.random.seed(0), draw=lambda env: scipy.special.ndtr(np.random.normal())),
    "Python's": toss(make=lambda env: random.seed(0), draw=lambda env: random.random()),
    "torch's": toss(draw=lambda env: torch.rand(1)),
    "through SciPy": toss(draw=lambda env: scipy.stats.uniform.rvs()),
    "through a library": toss(draw=library_draw),
    "a constant at each reset": toss(restart=lambda env, seed: np.random.default_rng(42)),
    "NumPy's at each reset": toss(restart=lambda env, seed: np.random.seed(0), draw=lambda env: np.random.random()),
    "the seed or nothing": toss(restart=lambda env, seed: random.Random(seed)),
    "the seed or 0": toss(restart=lambda env, seed: np.random.default_rng(seed or 0)),
    "nothing at each reset": toss(restart=lambda env, seed: np.random.default_rng()),
}


def draws(factory, seed=0, steps=10, threads=1):
    with closing(build(factory, 4, seed, threads)) as env:
        assert env.dependence is None and isinstance(env, InWorkers) == (threads > 1)
        env.reset()
        return np.array([env.step(constant(env)).reward for _ in range(steps)])


def callers_draws():
    return np.random.normal(size=3).tolist(), random.random(), torch.rand(1).item(), MODULE_DICE.random()


def seed_the_caller(seed):
    np.random.seed(seed), random.seed(seed), torch.manual_seed(seed)
    MODULE_DICE.bit_generator.state = np.random.PCG64(seed).state
    np.random.normal()  # which leaves a spare one waiting


@pytest.mark.parametrize("kind", MENDED)
def test_no_draw_repeats_the_seed_fixes_all_and_the_callers_generators_are_left_alone(kind):
    seed_the_caller(1)
    expected = callers_draws()
    seed_the_caller(1)
    first, second = draws(MENDED[kind]), draws(MENDED[kind], seed=1)
    assert callers_draws() == expected
    both = np.concatenate([first, second]).ravel()
    assert len(set(both)) == both.size and scipy.stats.kstest(both, "uniform").pvalue > 1e-4
    np.testing.assert_array_equal(draws(MENDED[kind]), first)


@pytest.mark.parametrize("source", [lambda: random.random(), lambda: (np.random, None)[0].random()])
def test_a_rare_draw_from_a_global_generator_follows_the_seed(source):
    rare = toss(draw=lambda env: source() if env.np_random.random() < 0.003 else 0)
    first = draws(rare, steps=400)
    assert first.any() and (first == draws(rare, steps=400)).all()


def test_shared_generators_give_the_same_in_workers(monkeypatch):
    dice = np.random.default_rng(3)

    class Shared(gymnasium.Env):
        observation_space = action_space = spaces.Box(0, 1, (1,))

        def reset(self, *, seed=None, options=None):
            self.start = np.random.normal()
            return np.zeros(1), {}

        def step(self, action):
            total = self.start + np.random.normal() + dice.random() + self.action_space.sample()[0]
            return np.zeros(1), total, random.random() < 0.5, False, {"cost": 0}

    monkeypatch.setattr(user, "SLOW_SECONDS", -1)
    np.testing.assert_array_equal(draws(Shared), draws(Shared, threads=2))


def test_a_generator_that_reset_does_not_keep_gets_a_seed_each_time():
    assert 0.4 < draws(partial(LocalDice, draw=lambda env: env.draw), steps=100).mean() < 0.6


def test_deterministic_envs_are_fine():
    def count(env, seed):
        env.episodes = getattr(env, "episodes", 0) + 1

    for parts in ({}, {"restart": count}, {"restart": lambda env, seed: np.random.default_rng(0)}):
        assert (draws(toss(draw=lambda env: 0.5, **parts)) == 0.5).all()


def draw_at_reset(env, seed):
    env.own = np.random.default_rng(42)
    env.fate = env.own.random() < 0.04


@pytest.mark.parametrize("restart", [draw_at_reset, lambda env, seed: np.random.seed(0) or np.random.random()])
def test_draws_that_every_reset_repeats_are_refused(restart):
    with pytest.raises(FlipsafeError, match=r"same number in every episode.*self\.np_random"):
        build(toss(restart=restart, draw=lambda env: 0))


class OneEpisode(Toss):
    def reset(self, *, seed=None, options=None):
        self.fate = np.random.default_rng(42).random() < 0.04
        return np.zeros(1), {}


@pytest.mark.parametrize(
    "factory",
    [
        toss(make=lambda env: iter([0] * 700 + [1] + [0] * 9999), draw=lambda env: next(env.dice)),
        partial(OneEpisode, draw=lambda env: env.fate),
        toss(make=lambda env: np.random.random(), draw=lambda env: env.dice),
    ],
    ids=["a table", "a local generator", "a draw for life"],
)
def test_draws_that_cannot_be_reseeded_prove_nothing(factory):
    assert "reset()" in build(factory).dependence


def test_independent_draws_that_cannot_be_seeded_are_mentioned(capsys):
    costs.say_once.cache_clear()
    assert len(np.unique(draws(toss(make=lambda env: random.SystemRandom())))) == 40
    assert "a rerun gives other results" in capsys.readouterr().err


class Centred(gymnasium.RewardWrapper):
    mean = 0.0

    def reward(self, reward):
        self.mean += 0.01 * (reward - self.mean)
        return reward - self.mean


@pytest.mark.parametrize(
    "wrapper", [gymnasium.wrappers.NormalizeObservation, gymnasium.wrappers.NormalizeReward, Centred]
)
def test_running_statistics_are_refused(wrapper):
    with pytest.raises(FlipsafeError, match=r"keeps running statistics.*Remove them"):
        build(lambda: gymnasium.wrappers.ClipAction(wrapper(MENDED["as Gymnasium asks"]())))


def test_frozen_statistics_are_constants():
    def frozen():
        env = gymnasium.wrappers.NormalizeReward(Toss(draw=lambda env: 1))
        env.update_running_mean, env.return_rms.var = False, 4.0
        return env

    np.testing.assert_allclose(draws(frozen), 0.5)
