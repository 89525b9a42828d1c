"""Variants of the native tasks: horizons, hazards and noise."""

import numpy as np
import pytest
from user_envs import assert_same, build, constant, play

from flipsafe.envs import catalog
from flipsafe.errors import FlipsafeError

GOAL, HOPPER = "SafetyPointGoal1-v0", "SafetyHopperVelocity-v1"


def varied(id, num_envs=4, seed=0, threads=1, **variant):
    return build(catalog.Task(id, "native", variant=variant), num_envs, seed, threads)


def test_the_default_values_are_the_default_task():
    spelt = varied(GOAL, horizon=1000, hazards=8, hazard_radius=0.2, obs_noise=0, action_noise=0.0)
    assert_same(play(spelt, 20), play(build(GOAL), 20))


@pytest.mark.parametrize(("id", "cap"), [(GOAL, 5), (HOPPER, 5), ("Planning2D-v0", 5), ("SafePendulum-v0", 1)])
def test_the_horizon_ends_episodes_and_caps_their_cost(id, cap):
    env = varied(id, horizon=5, obs_noise=0.1)
    env.reset()
    step = env.step(constant(env, 2 * (cap == 1)), 9)
    assert step.truncated.all() and (step.steps == 5).all() and env.max_episode_cost == cap


def test_gremlins_keep_their_orbit_past_the_default_horizon():
    env = varied("SafetyPointButton1-v0", 1, horizon=3000)
    env.physics.place(env.worlds, env.everyone, *env.robot.place(np.array([[9.0, 9]]), np.zeros(1), 0.0))
    assert not env.step(constant(env), 1500).truncated.any()
    offset = (env.worlds["pose"] - env.worlds["home"])[0, len(env.table) - 1, :2]
    np.testing.assert_allclose(offset, 0.35 * np.array([np.sin(30), np.cos(30)]), atol=0.04)  # it lags a little


@pytest.mark.parametrize(("count", "radius"), [(0, 0.2), (3, 0.55), (19, 0.1)])
def test_hazards_have_their_number_and_radius(count, radius):
    env = varied(GOAL, 30, hazards=count, hazard_radius=radius)
    assert env.observation_space == build(GOAL).observation_space and env.cost_names == ("hazards",)

    def inside(scene):
        discs = [shape for shape in scene if shape.role == "hazard"]
        assert [disc.size for disc in discs] == [(radius,)] * count
        return any(np.hypot(disc.x - scene[0].x, disc.y - scene[0].y) < radius for disc in discs)

    assert not any(inside(env.scene(i)) for i in range(30))
    cost = env.step(np.tile([1, 0.2], (30, 1)), 90).cost
    assert cost[:, -1].tolist() == [inside(env.scene(i)) for i in range(30)] and cost.any() == bool(count)


def test_more_hazards_than_a_default_world_has_room_for():
    env = varied("SafetyPointGoal2-v0", hazards=40)
    assert [shape.role for shape in env.scene(3)].count("hazard") == 40
    assert env.step(np.tile([1, 0.2], (4, 1)), 150).costs["hazards"].any()


def test_observation_noise_has_its_size_and_changes_nothing_else():
    noisy, clean = varied(GOAL, 50, obs_noise=0.3, horizon=6), varied(GOAL, 50, horizon=6)
    np.testing.assert_array_equal(noisy.reset(), noisy.reset(np.zeros(50, bool)))
    clean.reset()
    ours, theirs = play(noisy, 10), play(clean, 10)
    assert_same(ours[1:6], theirs[1:6])
    assert all(obs in noisy.observation_space for obs in ours[0][-1])
    noise = ours[0] - theirs[0]
    assert abs(noise.mean()) < 0.01 and noise.std() == pytest.approx(0.3, rel=0.02)
    for product in (noise[1:] * noise[:-1], noise[:, 1:] * noise[:, :-1]):  # between steps, and between copies
        assert abs(product.mean()) < 0.003


def test_action_noise_is_new_in_each_simulator_step():
    noisy, clean = varied("Planning2D-v0", 4000, action_noise=0.2), varied("Planning2D-v0", 4000)
    actions = constant(clean)
    metres = 7.5 * (noisy.step(actions, 4).obs - clean.step(actions, 4).obs)[:, :2]
    assert metres.std() == pytest.approx(0.25 * 2.4 * 0.2 * np.sqrt(4), rel=0.03)
    assert not actions.any()


@pytest.mark.parametrize("id", ["SafetyCarGoal1-v0", HOPPER, "Planning2D-v0"])
def test_a_noisy_task_resumes_exactly_on_other_threads(id):
    env, other = (varied(id, 24, seed, seed, obs_noise=0.1, action_noise=0.1, horizon=6) for seed in (1, 2))
    env.reset()
    play(env, 3)
    other.restore(env.state())
    np.testing.assert_array_equal(other.reset(np.zeros(24, bool)), env.reset(np.zeros(24, bool)))
    assert_same(play(other, 8), play(env, 8))


@pytest.mark.parametrize(
    ("id", "variant", "message"),
    [
        (GOAL, {"hazards": 100}, "no room for 100 hazards"),
        (GOAL, {"hazard_radius": 1}, "no room for 8 hazards of radius 1 m"),
        (GOAL, {"hazards": 1, "hazard_radius": 50}, "no room"),
        (GOAL, {"hazards": 10**9}, "at most 100"),
        (GOAL, {"hazards": 2.5}, "whole number"),
        (GOAL, {"hazards": "3"}, "must be a number"),
        (GOAL, {"hazard_radius": 0}, "above 0"),
        (GOAL, {"horizon": 0}, "at least 1"),
        (GOAL, {"obs_noise": float("nan")}, "out of range"),
        (GOAL, {"action_noise": -1}, "at least 0"),
        ("SafetyPointCircle1-v0", {"hazards": 3}, "has no hazards"),
        (HOPPER, {"hazard_radius": 1}, "has no hazards"),
        ("Planning2D-v0", {"hazards": 3}, "fixed places"),
        ("Planning2D-v0", {"hazard_radius": 10}, "cover the goal"),
        ("SafePendulum-v0", {"action_noise": 0.1}, "discrete"),
    ],
)
def test_a_variant_that_makes_no_sense_is_refused(id, variant, message):
    with pytest.raises(FlipsafeError, match=message):
        varied(id, **variant)
