"""The cap, the sign and the named parts of the costs that a user's environment reports."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from user_envs import Countdown, build, constant

from flipsafe.envs import catalog, user
from flipsafe.envs.hosted import costs
from flipsafe.errors import FlipsafeError


class Echo(Countdown):
    """Ten steps, each with the `info` that `report` makes of the action."""

    def __init__(self, report=lambda action: {"cost": action}):
        self.report = report

    def step(self, action):
        self.obs[0] += 1
        return self.obs, 0.0, self.obs[0] == 10, False, {"cost": 0} | self.report(float(action[0]))


def started(factory, num_envs=2, **settings):
    env = build(factory, num_envs, **settings)
    env.reset()
    return env


class Capped(Echo):
    max_episode_cost = 1


def test_the_cap_is_the_key_or_else_the_attribute_under_any_wrappers():
    def wrapped():
        return gymnasium.wrappers.ClipAction(gymnasium.wrappers.TimeLimit(Capped(), 10))

    assert build(wrapped).max_episode_cost == 1
    assert build(wrapped, max_episode_cost=30).max_episode_cost == 30
    assert build(Echo).max_episode_cost is None


def test_an_attribute_does_not_vouch_for_longer_episodes(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Capped-v0", Capped, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    caps = [build(catalog.resolve(spec.id, "gym"), variant={"horizon": x}).max_episode_cost for x in (4, 6)]
    assert caps == [1, None]


def test_an_episode_may_reach_the_cap_but_not_pass_it():
    env = started(Capped)
    for _ in range(25):  # ten times 0.1 in float32 is a little over 1
        env.step(constant(env, 0.1))
    env.reset()
    env.step(constant(env, 0.1), 9)
    with pytest.raises(FlipsafeError, match=r"cost of 1\.4 in one episode, over its max_episode_cost of 1\."):
        env.step(constant(env, 0.5))


def test_a_named_cost_in_other_units_may_pass_the_cap():
    env = started(lambda: Capped(lambda action: {"cost_heat": 100}))
    catalog.require_costs(env, ["heat"])
    assert env.step(constant(env), 10).costs["heat"].sum(1).tolist() == [1000, 1000]


def test_a_negative_cost_counts_as_zero_and_is_mentioned_once(capsys):
    costs.say_once.cache_clear()
    env = started(lambda: Echo(lambda action: {"cost": action, "cost_heat": action}))
    for _ in range(2):
        step = env.step(np.array([[-2.0], [1.0]]))
        assert step.cost.tolist() == step.costs["heat"].tolist() == [[0], [1]]
    assert capsys.readouterr().err.count("negative cost") == 1


def sparse(action):
    always = {"cost_heat": np.float32(2), "text": "a", "cost_vector": [1, 2], 5: 1}
    return always | ({"cost_crash": True, "speed": action} if action == 7 else {})


@pytest.mark.parametrize("threads", [1, 2])
def test_named_costs_and_other_numbers(threads, monkeypatch):
    monkeypatch.setattr(user, "SLOW_SECONDS", -1)
    with closing(started(lambda: Echo(sparse), threads=threads)) as env:
        assert env.cost_names == ("heat",)
        step = env.step(np.array([[0.0], [7.0]]), 2)
        assert {name: cost.tolist() for name, cost in step.costs.items()} == {
            "heat": [[2, 2], [2, 2]],
            "crash": [[0, 0], [1, 1]],
        }
        np.testing.assert_equal(step.info, {"speed": [np.nan, 7]})
        assert env.step(constant(env)).costs["crash"].tolist() == [[0], [0]]


def test_a_limit_may_name_a_cost_that_is_too_rare_to_have_been_seen():
    def built_up(action):
        return {f"cost_{kind}": 1 for kind in ["jam"] if action > 6.97}

    for report, name in ((sparse, "crash"), (built_up, "jam")):
        env = started(lambda report=report: Echo(report))
        assert name not in env.cost_names
        catalog.require_costs(env, [name])
        assert env.step(constant(env)).costs[name].tolist() == [[0], [0]]
    with pytest.raises(FlipsafeError, match=r"no cost named 'jamm'\. It has: jam\. If yours is rare"):
        catalog.require_costs(env, ["jamm"])
