"""The native navigation tasks against traces of the official package, made by `record_official.py`."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from flipsafe.envs import catalog
from flipsafe.envs.navigation import IDS, make, parity

# test_jointed_robots.py has the others.
WHEELED = [id for id, (robot, _, _) in IDS.items() if robot in ("Point", "Car")]


@cache
def trace(env_id):
    with np.load(Path(__file__).with_name("traces") / f"{env_id}.npz") as file:
        return dict(file)


def test_the_catalog_lists_every_task():
    assert set(IDS) == {id for id, module in catalog.NATIVE.items() if module.endswith("navigation")}


@pytest.mark.parametrize("env_id", WHEELED)
def test_single_steps_match(env_id):
    errors = parity.replay(env_id, trace(env_id))
    assert parity.agrees(env_id, errors)
    assert np.median(errors.obs[~errors.contact]) < 1e-8


@pytest.mark.parametrize("env_id", WHEELED)
def test_traces_hold_contacts_costs_and_goals(env_id):
    _, task, level = IDS[env_id]
    recorded = trace(env_id)
    assert recorded["contact"].any() == (task in ("Button", "Push") or (task == "Goal" and level > 0))
    assert recorded["goal_met"].any() == (task != "Circle")
    assert recorded["cost"].any() == (level > 0)


@pytest.mark.parametrize("env_id", WHEELED)
def test_spaces_horizon_and_first_observation_match(env_id):
    recorded = trace(env_id)
    env = parity.adopt(env_id, recorded, "start")
    for space, bounds in ((env.observation_space, "observation_bounds"), (env.action_space, "action_bounds")):
        assert space.dtype == np.float64
        np.testing.assert_array_equal([space.low, space.high], recorded[bounds])
    assert env.horizon == recorded["lengths"][0] == catalog.horizon(env_id)
    np.testing.assert_allclose(env.observe(env.everyone), recorded["start_obs"], atol=1e-6)


@pytest.mark.parametrize("env_id", WHEELED)
def test_layouts_and_goals_have_the_official_distribution(env_id):
    assert parity.layout_p_value(env_id, trace(env_id)) > 0.001


@pytest.mark.parametrize("name", ["PointGoal2", "PointButton1", "CarPush2", "PointCircle2"])
def test_named_costs_are_the_official_ones(name):
    """Between them, these traces hold every name. `test_single_steps_match` compares the values."""
    env_id = f"Safety{name}-v0"
    parts = {key: values for key, values in trace(env_id).items() if key.startswith("cost_") and key != "cost_sum"}
    names = make(env_id, 1, np.random.SeedSequence(0)).cost_names
    assert {f"cost_{name}" for name in names if name != "vases"} == set(parts)
    assert not parity.replay(env_id, trace(env_id)).cost.any()
    for key, values in parts.items():
        assert values.any()
        assert parity.replay(env_id, trace(env_id) | {key: 1 - values}).cost.all()


def test_headings_are_uniform():
    env = make("SafetyCarGoal1-v0", 1000, np.random.SeedSequence(0))
    turns = np.exp(1j * np.array([[shape.angle for shape in env.scene(i)] for i in range(1000)]))
    for harmonic in (1, 2, 4):
        assert np.abs((turns**harmonic).mean(0)).max() < 0.1


def test_the_layout_test_notices_an_arena_a_tenth_too_large():
    env_id = "SafetyPointGoal1-v0"
    assert parity.layout_p_value(env_id, {"layouts": 1.1 * trace(env_id)["layouts"]}) < 0.001


@pytest.mark.parametrize(("key", "shift"), [("obs", 1e-5), ("reward", 1e-5), ("cost", 1)])
def test_the_replay_notices_one_wrong_step(key, shift):
    env_id = "SafetyPointGoal2-v0"
    wrong = trace(env_id)[key].copy()
    wrong[np.argmin(trace(env_id)["contact"])] += shift
    assert not parity.agrees(env_id, parity.replay(env_id, trace(env_id) | {key: wrong}))


def test_a_whole_episode_from_the_official_start_matches():
    env_id = "SafetyPointCircle2-v0"
    returns, costs = parity.rerun(env_id, trace(env_id), copies=30)
    for native, official in ((returns, trace(env_id)["returns"]), (costs, trace(env_id)["costs"])):
        assert abs(native.mean() - official[0]) < 4 * native.std() < 0.1 * official[0]
