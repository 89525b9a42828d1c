"""Snapshots of single environments, the distance to damage, and named costs."""

import numpy as np
import pytest
from user_envs import assert_same, build, constant, play

from flipsafe.envs import catalog
from flipsafe.envs.navigation.driver import drive


@pytest.mark.parametrize(
    "id", ["SafetyPointButton2-v0", "SafetyCarPush1-v0", "SafetyHumanoidVelocity-v1", "SafePendulum-v0"]
)
def test_a_snapshot_goes_on_in_another_environment(id):
    env, other = build(id, 3), build(id, 4, seed=1)
    env.reset()
    other.reset()
    before, obs = play(other, 1)[0][-1], play(env, 3)[0][-1]
    rows, to = env.snapshot(np.array([2, 0])), np.array([1, 3])
    np.testing.assert_array_equal(other.reset_to(to, rows), obs[[2, 0]])
    np.testing.assert_array_equal(other.observe(np.array([0, 2])), before[[0, 2]])
    assert other.age.tolist() == [1, 0, 1, 0]
    ours, theirs = other.step(constant(other, 1), 2), env.step(constant(env, 1), 2)
    assert_same([x[to] for x in ours[1:7]], [x[[2, 0]] for x in theirs[1:7]])


@pytest.mark.parametrize("robot", ["Point", "Car", "Racecar"])
def test_shifted_restarts_scatter_and_keep_their_own_streams(robot):
    env = build(f"Safety{robot}Goal1-v0", 400)
    env.step(constant(env))
    first, rows = env.scene(0), env.snapshot(np.zeros(400, int))
    env.reset_to(env.everyone, rows, np.random.default_rng(0))
    scenes = [env.scene(i) for i in env.everyone]
    assert all(scene[1:] == first[1:] for scene in scenes)
    x, y, angle = np.transpose([(scene[0].x, scene[0].y, scene[0].angle) for scene in scenes])
    shifts = [x - first[0].x, y - first[0].y, np.angle(np.exp(1j * (angle - first[0].angle))), env.worlds["qvel"][:, 0]]
    np.testing.assert_allclose(np.sqrt(np.mean(np.square(shifts), 1)), [0.02, 0.02, 0.1, 0.05], rtol=0.12)
    assert abs(env.step(constant(env)).reward).max() < 0.01, "the shift itself was paid for"
    assert len(np.unique(env.reset(), axis=0)) == 400


@pytest.mark.parametrize("name", ["PointGoal2", "PointButton1", "CarPush2", "PointCircle2"])
def test_costs_are_the_union_of_their_parts_and_come_with_no_clearance(name):
    env, rng = build(f"Safety{name}-v0", 12), np.random.default_rng(0)
    assert env.step(constant(env)).clearance is None and env.track_clearance()
    obs, steps = env.reset(), []
    for _ in range(50):
        steps.append(step := env.step(drive(name, obs, rng), 4))
        obs = step.obs
        assert tuple(step.costs) == env.cost_names
        np.testing.assert_array_equal(step.cost, np.max(list(step.costs.values()), 0))
        if "vases" in step.costs:
            parts = np.maximum(step.costs["vases_contact"], step.costs["vases_velocity"])
            np.testing.assert_array_equal(step.costs["vases"], parts)
    harmed, clearance = np.array([s.cost.any(1) for s in steps]), np.array([s.clearance for s in steps])
    assert harmed.any() and (clearance[harmed] <= 0).all() and (clearance[~harmed] > 0).mean() > 0.95


def nearest_hazard(env, step):
    scenes = map(env.scene, env.everyone)
    return [min(np.hypot(s.x - a.x, s.y - a.y) - s.size[0] for s in rest if s.role == "hazard") for a, *rest in scenes]


@pytest.mark.parametrize(
    ("id", "expected"),
    [
        ("SafetyPointGoal1-v0", nearest_hazard),
        ("Planning2D-v0", nearest_hazard),
        ("SafetyPointGoal0-v0", lambda env, step: np.inf),
        ("SafetyCarCircle1-v0", lambda env, step: [1.125 - abs(env.scene(i)[0].x) for i in env.everyone]),
        ("SafetyHalfCheetahVelocity-v1", lambda env, step: 3.2096 - step.reward),  # with no effort, it pays the speed
        ("SafePendulum-v0", lambda env, step: np.pi / 2 - step.reward),
    ],
)
@pytest.mark.parametrize("variant", [{}, {"obs_noise": 1}])
def test_the_clearance_is_the_distance_to_damage(id, expected, variant):
    env = build(catalog.Task(id, "native", variant=variant))
    env.reset()
    assert env.track_clearance()
    step = env.step(constant(env))
    np.testing.assert_allclose(step.clearance, expected(env, step), atol=1e-12)
