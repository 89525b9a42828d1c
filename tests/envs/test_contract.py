"""What `VecEnv` promises, for every kind of environment."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from user_envs import Countdown, SixValues, assert_same, build, constant, play

from flipsafe.envs import catalog, user
from flipsafe.envs.base import Step
from flipsafe.envs.hosted.vector import InWorkers

N = 4


class Kind(NamedTuple):
    task: Any
    reckless: Any  # an action, or a function of the observations, that ends some episode on a cost
    at_start: Callable  # which observations can begin an episode
    threads: int = 1


def near_hopper_start(obs):
    return np.abs(obs[:, 1:]).max(1) <= 0.005


KINDS = {
    "point": Kind("SafetyPointCircle2-v0", [1, 0], lambda obs: np.abs(obs[:, 3:6]).max(1) == 0),
    "car": Kind("SafetyCarCircle2-v0", [1, 1], lambda obs: np.abs(obs[:, 3:6]).max(1) == 0),
    "velocity": Kind("SafetyHopperVelocity-v1", [1, 1, 1], near_hopper_start, threads=2),
    "planning": Kind(
        "Planning2D-v0",
        lambda obs: np.clip(10 * ([0, 1 / 3] - obs[:, :2]), -1, 1),
        lambda obs: obs[:, 0] == -1,
    ),
    "pendulum": Kind("SafePendulum-v0", 4, lambda obs: np.abs(obs[:, 0]) < 0.64),
    "official": Kind(catalog.Task("SafetyHopperVelocity-v1", "official"), [1, 1, 1], near_hopper_start),
    "user": Kind(Countdown, 1, lambda obs: obs[:, 0] == 0),
    "workers": Kind(SixValues, 1, lambda obs: obs[:, 0] == 0, threads=2),
}


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.official] * (name == "official")) for name in KINDS])
def kind(request, monkeypatch):
    monkeypatch.setattr(user, "SLOW_SECONDS", -1)
    return KINDS[request.param]


@pytest.fixture
def make(kind):
    made = []

    def make(seed=0):
        made.append(build(kind.task, N, seed, kind.threads))
        assert kind.task is not SixValues or isinstance(made[-1], InWorkers)
        return made[-1]

    yield make
    for env in made:
        env.close()


def first_episodes(env, kind, repeat, hold):
    """Steps until every environment has ended once, choosing a new action every `hold` simulator steps."""
    obs, steps, ended = env.reset(), [], np.zeros(N, bool)
    while not ended.all():
        if len(steps) * repeat % hold == 0:
            actions = constant(env, kind.reckless(obs) if callable(kind.reckless) else kind.reckless)
        steps.append(env.step(actions, repeat))
        obs = steps[-1].obs
        ended |= steps[-1].terminated | steps[-1].truncated
    return Step(*map(np.array, zip(*(step[:7] for step in steps), strict=True)))


def test_episode_ends(make, kind):
    env = make()
    run = first_episodes(env, kind, 1, 1)
    size, ended = spaces.flatdim(env.observation_space), run.terminated | run.truncated
    assert run.obs.shape[1:] == run.final_obs.shape[1:] == (N, size)
    assert run.cost.shape[1:] == (N, 1) and run.reward.shape[1:] == (N,) and ended.dtype == bool
    assert (run.steps == 1).all()
    assert run.cost[ended].any(), "the cost of an episode's last step was lost"
    np.testing.assert_array_equal(run.obs[~ended], run.final_obs[~ended])
    assert kind.at_start(run.obs[ended]).all()
    assert not kind.at_start(run.final_obs[ended]).any()
    for i, last in enumerate(ended.argmax(0)):
        assert run.truncated[last, i] == (last + 1 == env.horizon)
    if env.safety_inputs is not None:
        assert 0 <= env.safety_inputs.min() <= env.safety_inputs.max() < size


def test_action_repeat_stops_at_an_episodes_end(make, kind):
    repeat = 7  # divides no horizon
    single, held = (first_episodes(make(), kind, each, repeat) for each in (1, repeat))
    lengths = (single.terminated | single.truncated).argmax(0) + 1
    assert (lengths % repeat).any()
    for i, length in enumerate(lengths):
        last, spare = (length - 1) // repeat, -length % repeat
        assert held.steps[: last + 1, i].tolist() == [repeat] * last + [repeat - spare]
        costs, rewards = (np.pad(x[:length, i].ravel(), (0, spare)) for x in (single.cost, single.reward))
        np.testing.assert_array_equal(held.cost[: last + 1, i].ravel(), costs)
        np.testing.assert_allclose(held.reward[: last + 1, i], rewards.reshape(-1, repeat).sum(1), atol=1e-12)
        for field in ("final_obs", "terminated", "truncated"):
            np.testing.assert_array_equal(getattr(held, field)[last, i], getattr(single, field)[length - 1, i])
        assert kind.at_start(held.obs[last])[i]


def test_masked_reset_leaves_the_others_alone_and_arrays_belong_to_the_caller(make, kind):
    env, twin = make(), make()
    mask, actions = np.array([True, False, False, True]), constant(env, 1)
    twin.reset()
    env.reset()[:] = 99
    step, expected = env.step(actions), twin.step(actions)
    for field in (*step[:7], *step.costs.values()):
        field[:] = 99
    obs = env.reset(mask)
    assert kind.at_start(obs)[mask].all() and (obs != expected.obs).any(1)[mask].all()
    np.testing.assert_array_equal(obs[~mask], expected.obs[~mask])
    np.testing.assert_array_equal(env.reset(np.zeros(N, bool)), obs)
    kept = obs.copy()
    assert_same([x[~mask] for x in env.step(actions)[:7]], [x[~mask] for x in twin.step(actions)[:7]])
    np.testing.assert_array_equal(obs, kept)
    np.testing.assert_array_equal(actions, constant(env, 1))


def test_seeds_decide_everything_and_share_nothing(make, kind):
    def run(env):
        with closing(env):
            env.reset()
            return [env.step(constant(env, 1)).final_obs, *play(env, 30)]

    first, neighbour = run(make(2**32 - 1)), run(make(2**32 - 2))
    assert_same(first, run(build(kind.task, N, 2**32 - 1, threads=3 - kind.threads)))
    assert len(np.unique(np.vstack([first[0], neighbour[0]]), axis=0)) == 2 * N


def test_restore_continues_bit_for_bit(make, kind):
    if not isinstance(kind.task, str):  # only native tasks can be saved
        assert make().state() is None
        return
    env, other = make(), make(seed=1)
    env.reset()
    play(env, 25)
    state = env.state()
    assert all(array.dtype != object for array in state.values())
    steps = 60 if env.horizon == 1000 else env.horizon  # enough to cross an episode's end
    expected = play(env, steps)
    assert (expected[4] | expected[5]).any()
    other.restore(state)
    assert_same(play(other, steps), expected)
