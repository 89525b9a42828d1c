"""A user's environment that gives a barrier restarts and a clearance."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from user_envs import Countdown, Slope, build

import flipsafe
from flipsafe import BarrierConfig, Chance, EnvConfig, FlipsafeError, PPOLag, TrainConfig
from flipsafe.envs import user
from flipsafe.envs.hosted.vector import InWorkers
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.run import fitted, prepare

EVERYONE, ONES = np.arange(4), np.ones((4, 1))


def wrapped():
    env = wrappers.TimeLimit(Slope(), 3)
    return wrappers.TransformObservation(env, lambda obs: 10 * obs, env.observation_space)


@pytest.mark.parametrize("threads", [1, 2])
def test_restarts_and_clearance_pass_through_wrappers_in_either_host(threads, monkeypatch):
    monkeypatch.setattr(user, "SLOW_SECONDS", -1)
    with closing(build(wrapped, threads=threads)) as env:
        assert isinstance(env, InWorkers) == (threads > 1)
        starts = env.reset()[:, 0] / 10
        assert env.step(ONES).clearance is None and env.track_clearance()
        env.step(ONES)
        rows = env.snapshot(np.array([2, 0, 1]))
        assert rows[:, 0] == pytest.approx(starts[[2, 0, 1]] + 2)

        assert env.reset_to(np.array([3, 0]), rows[:2]) == pytest.approx(10 * rows[:2])
        step = env.step(-ONES, repeat=2)
        assert step.truncated.tolist() == [False, True, True, False], "a restart has the whole time limit before it"
        assert step.final_obs[[3, 0], 0] == pytest.approx(10 * starts[[2, 0]])
        assert step.clearance == pytest.approx(Slope.edge - 1 - starts[[0, 1, 2, 2]]), "the least of the decision"

        env.reset_to(np.array([1]), rows[:1])
        assert env.reset(EVERYONE == 1)[1, 0] < 10, "a reset after a restart is a true start"


def test_an_environment_without_them_says_so():
    with closing(build(Countdown)) as env:
        env.reset()
        assert env.snapshot(EVERYONE) is None and not env.track_clearance() and env.step(ONES).clearance is None


def test_a_wrapper_may_give_the_state_of_what_it_wraps():
    class Restartable(gymnasium.Wrapper):
        def restart_state(self):
            return self.unwrapped.obs

        def reset(self, *, seed=None, options=None):
            obs, info = super().reset(seed=seed)
            obs[:] = (options or {}).get("restart_state", obs)
            return obs, info

    with closing(build(lambda: Restartable(Countdown()))) as env:
        first, rows = env.reset(), env.snapshot(EVERYONE)
        env.step(ONES)
        assert np.array_equal(env.reset_to(EVERYONE, rows[::-1]), first[::-1])


def test_the_cap_holds_for_true_starts_only():
    with closing(build(wrapped, max_episode_cost=0)) as env:
        env.reset()
        env.reset_to(EVERYONE, np.full((4, 1), Slope.edge))
        assert env.step(ONES).cost.all()


def giving(state):
    return type("Giving", (Slope,), {"restart_state": state})


class Deaf(gymnasium.Wrapper):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (giving(lambda self: [self.x] * (1 + (self.x > 1))), "1 numbers from restart_state.. at one time and 2"),
        (giving(lambda self: {"x": self.x}), "must be a flat array of numbers"),
        (giving(lambda self: [[self.x]]), "must be a flat array of numbers"),
        (giving(lambda self: [np.nan]), "NaN in its restart_state"),
        (giving(lambda self: 1 / 0), "raised ZeroDivisionError"),
        (lambda: Deaf(Slope()), "another state than the one that reset.. got"),
        (lambda: wrappers.FrameStackObservation(Slope(), 2), "inside a FrameStackObservation.*shield.restarts=0"),
        (lambda: wrappers.DelayObservation(Slope(), 1), "inside a DelayObservation"),
    ],
)
def test_restarts_that_cannot_be_right_are_refused(factory, message):
    with closing(build(lambda: wrappers.TimeLimit(factory(), 5))) as env:
        env.reset()
        env.step(0 * ONES)
        with pytest.raises(FlipsafeError, match=message):
            env.snapshot(EVERYONE)
            env.step(ONES)
            env.reset_to(EVERYONE, env.snapshot(EVERYONE))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN as its clearance"), ("far", "not a number")])
def test_a_bad_clearance_matters_only_once_it_is_used(value, message):
    class Bad(Countdown):
        def step(self, action):
            return *super().step(action)[:4], {"cost": 0, "clearance": value}

    with closing(build(Bad)) as env:
        env.reset()
        env.step(ONES)
        assert env.track_clearance()
        with pytest.raises(FlipsafeError, match=message):
            env.step(ONES)


def test_training_restarts_and_evaluation_does_not(tmp_path):
    restarts, notes, batches = [], [], []

    class Watched(Slope):
        edge = 2.0

        def reset(self, *, seed=None, options=None):
            restarts.extend(options or ())
            return super().reset(seed=seed, options=options)

    class Keep(flipsafe.Callback):
        def on_update(self, event):
            batches.append(event.batch)

    keys = {"algo": PPOLag([4]), "shield": BarrierConfig([4]), "risk": Chance(0.5), "episodes": 2, "threads": 1}
    config = TrainConfig(EnvConfig(num_envs=4, horizon=30), steps=512, rollout=64, out=str(tmp_path), **keys)
    config, task = prepare(config, Watched)
    with fitted(config, task, lambda row: None, [Keep()], say=notes.append):
        assert notes == ["Shield: a grid of 3 actions. Restarts: in 1 of 4 envs. Margin: 0.03."]
    assert restarts and batches[0].clearance == pytest.approx(2 - batches[0].next_obs()[..., 0], abs=1e-5)
    restarts.clear()
    Evaluator(task, [config.risk]).play(flipsafe.load(tmp_path), 20, np.random.SeedSequence(0))
    assert not restarts
