"""The engine's short cuts against plain MuJoCo, which simulates every body in every step."""

from copy import deepcopy

import mujoco
import numpy as np
import pytest
from plain_mujoco import Plain, solids, start
from scipy.spatial.transform import Rotation

from flipsafe.envs.kernels import kernel
from flipsafe.envs.navigation import geometry, islands, make, models, physics, sensing
from flipsafe.envs.navigation.driver import drive
from flipsafe.errors import FlipsafeError


def crowd(env, rng):
    """Put each robot just short of a solid thing, heading for it at speed."""
    chosen = rng.choice(solids(env), env.num_envs)
    away = 0.24 + 1.3 * env.table["size"][chosen]
    heading = rng.uniform(-np.pi, np.pi, env.num_envs)
    xy = env.worlds["pose"][env.everyone, chosen, :2] - (away * [np.cos(heading), np.sin(heading)]).T
    qpos, qvel = env.robot.place(xy, heading + rng.normal(0, 0.3, env.num_envs), 0.8)
    qpos[:, 2] -= 1e-4 * env.robot.rolls  # exactly on the floor, rounding would decide which wheels touch
    env.physics.place(env.worlds, env.everyone, qpos, qvel)


@pytest.mark.parametrize("robot", ["Point", "Car"])
@pytest.mark.parametrize("task", ["Goal2", "Button1", "Push2"])
def test_steps_equal_plain_mujoco_and_kernels_take_none_with_a_contact(robot, task):
    env, rng = start(robot + task, 10), np.random.default_rng(0)
    for _ in range(25):  # until the gremlins are under way
        env.step(np.zeros((10, 2)))
    crowd(env, rng)
    plain, errors, contacts, in_kernel = Plain(env), [], 0, 0
    # Solved as one system, a box far away would change how the robot's sums are rounded.
    plain.model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    ahead = (1, 0) if robot == "Point" else (1, 1)
    for _ in range(30):
        before, actions = env.worlds.copy(), ahead + rng.normal(0, 0.7, (10, 2))
        obs = env.step(actions).obs
        for i in env.everyone:
            plain.load(before[i])
            touched = plain.step(actions[i])
            simulated = env.physics.plans["count"][i] > 0
            assert simulated or not touched
            assert (env.worlds["touched"][i, plain.members] == plain.contacts()).all()
            contacts, in_kernel = contacts + touched, in_kernel + (not simulated)
            things = env.worlds["pose"][i, plain.loose] - plain.loose_state(plain.data.qpos, 7)
            errors.append([abs(obs[i, : env.sensors] - plain.data.sensordata[: env.sensors]).max(), abs(things).max()])
            assert errors[-1][0] < 1e-5 or plain.tips(before[i], actions[i])
    assert contacts > 15 and in_kernel > 15
    assert np.median(errors) < 1e-10
    sensors, things = np.transpose(errors)
    assert things.max() < 1e-5
    # MuJoCo finds a box's contact with a pillar by an iteration that rounding can tip, in about 1% of these steps.
    assert np.quantile(sensors, 0.97 if "Push" in task else 1) < 1e-5


@pytest.mark.parametrize("robot", ["Point", "Car"])
def test_the_robots_kernel_equals_mujoco(robot):
    env, reference, rng = start(robot + "Circle0", 8), start(robot + "Circle0", 8), np.random.default_rng(0)
    reference.physics.rules["glides"] = False
    env.step(np.zeros((8, 2)))
    env.physics.simulated = 0
    for _ in range(30):
        actions = rng.uniform(-1.2, 1.2, (8, 2)) * rng.choice([0.02, 1], (8, 1))  # small ones do not saturate
        for _ in range(4):
            reference.restore(env.state())
            ours, theirs = env.step(actions), reference.step(actions)
            np.testing.assert_allclose(ours.obs[:, : env.sensors], theirs.obs[:, : env.sensors], atol=1e-6)
            np.testing.assert_allclose(env.worlds["qpos"], reference.worlds["qpos"], atol=1e-8)
    assert env.physics.simulated == 0 < reference.physics.simulated, "the kernel never gave up"


def test_sleep_leaves_the_cost_of_a_moving_vase_unchanged():
    env, rng = start("PointGoal2", 6), np.random.default_rng(0)
    vase = solids(env)[0]
    env.worlds["pose"][:, vase, :2] = 10  # where it meets nothing
    env.worlds["velocity"][:, vase] = rng.normal(size=(6, 6)) * [0.7, 0.7, 0.2, 3, 3, 3]
    env.worlds["awake"][:, vase] = True
    before = env.worlds.copy()
    costs = np.array([env.step(np.zeros((6, 2))).cost[:, 0] for _ in range(70)])
    assert costs[0].all() and not env.worlds["awake"].any()
    plain = Plain(env)
    for i in env.everyone:
        plain.load(before[i])
        for cost in costs[:, i]:
            plain.step((0, 0))
            speeds = np.linalg.norm(plain.loose_state(plain.data.qvel, 6)[:, :3], axis=1)
            assert cost == (speeds >= 1e-4).any()
        rest = plain.loose_state(plain.data.qpos, 7)
        np.testing.assert_allclose(env.worlds["pose"][i, plain.loose], rest, atol=1e-5)


def test_a_box_that_starts_inside_a_pillar_is_pushed_out():
    env = start("PointPush2", 150)
    plain, before, pushed = Plain(env), env.worlds.copy(), 0
    env.step(np.zeros((150, 2)))
    for i in env.everyone:
        plain.load(before[i])
        plain.step((0, 0))
        box = plain.loose_state(plain.data.qpos, 7)
        np.testing.assert_allclose(env.worlds["pose"][i, plain.loose], box, atol=1e-8)
        pushed += abs(box - before["pose"][i, plain.loose]).max() > 1e-4
    assert pushed


def test_a_step_that_outruns_its_margins_is_taken_again(monkeypatch):
    results = []
    for slacks in ((1000.0,), (0.0, 1000.0)):
        monkeypatch.setattr(physics, "SLACKS", slacks)
        env = start("PointPush0", 4)
        crowd(env, np.random.default_rng(0))
        results.append([env.step(np.tile([1.0, 0], (4, 1))).obs for _ in range(20)])
        assert (env.worlds["pose"] != env.worlds["home"])[:, len(env.table) - 1, :2].any()
    np.testing.assert_array_equal(*results)


@kernel
def lower_bound(things, poses):
    return geometry.gap(things[0], poses[0], things[1], poses[1])


def test_the_gap_between_hulls_never_exceeds_mujocos_distance():
    env, rng = start("CarPush2", 1), np.random.default_rng(0)
    plain, slack = Plain(env), []
    model, data = plain.model, plain.data
    model.opt.disableflags = 0  # for the exact convex distance
    plain.load(env.worlds[0])
    box, roots = len(env.table) - 1, model.body_rootid[model.geom_bodyid]
    pairs = [(a, b) for a in np.flatnonzero(roots == 1) for b in np.flatnonzero(roots == model.nbody - 1)]
    for _ in range(200):
        poses = np.c_[rng.uniform(-0.4, 0.4, (2, 3)), Rotation.random(2, rng).as_quat()]
        data.qpos[:7], data.qpos[-7:] = poses
        mujoco.mj_kinematics(model, data)
        distance = min(mujoco.mj_geomDistance(model, data, a, b, 10, None) for a, b in pairs)
        slack.append(max(distance, 0) - lower_bound(env.table[[0, box]], poses))
    assert min(slack) > -1e-6
    assert np.median(slack) < 0.1


def test_lidar_equals_its_definition():
    env, rng = start("PointGoal2", 1), np.random.default_rng(0)
    xy, heading = rng.uniform(-3, 3, (1500, 2)), rng.uniform(-7, 7, 1500)
    hazards = np.array([complex(shape.x, shape.y) for shape in env.scene(0) if shape.role == "hazard"])
    seen = (hazards - (xy @ [1, 1j])[:, None]) * np.exp(-1j * heading)[:, None]
    bins = np.angle(seen) % (2 * np.pi) * sensing.BINS / (2 * np.pi)
    # A thing fills its own bin, and each neighbour as far as it is near to it.
    off = np.abs((bins[..., None] - np.arange(16) - 0.5 + 8) % 16 - 8)
    expected = (np.clip(1.5 - off, 0, 1) * np.maximum(1 - np.abs(seen) / 3, 0)[..., None]).max(1)
    np.testing.assert_allclose(env.survey(0, xy, heading, 0.0)[:, 28:44], expected, atol=1e-9)


@pytest.mark.parametrize("name", ["PointGoal2", "CarButton1", "PointPush1"])
def test_restore_and_threads_change_nothing_amid_contacts_and_restarts(name):
    def run(env, steps):
        rng, obs, results = np.random.default_rng(1), env.observe(env.everyone), []
        for _ in range(steps):
            step = env.step(drive(name, obs, rng), repeat=2)
            obs = step.obs
            results.append(np.column_stack([*step[:7], step.clearance, *step.costs.values()]))
        return np.array(results)

    env = start(name, 20)
    env.track_clearance()
    crowd(env, np.random.default_rng(0))
    env.age[::2] = env.horizon - 25
    run(env, 8)
    state = env.state()
    assert state["awake"].any()
    other = start(name, 20, seed=1, threads=2)
    other.physics.robot = other.robot._replace(share=4)  # so few worlds would otherwise stay on one thread
    other.track_clearance()
    other.restore(state)
    np.testing.assert_array_equal(run(env, 12), run(other, 12))
    assert (env.age[::2] < env.age[1::2]).all()


@pytest.mark.parametrize("name", ["PointGoal2", "CarButton1"])
def test_a_decision_equals_its_single_steps_amid_contacts(name):
    held, single = start(name, 12), start(name, 12)
    for env in (held, single):
        crowd(env, np.random.default_rng(0))
        env.track_clearance()
    out, actions = np.zeros((12, held.width), np.float32), np.tile([1.0, 0.6], (12, 1))
    for _ in range(6):
        step, parts = held.step_into(out, actions, 5), [single.step(actions) for _ in range(5)]
        assert step.obs is out
        np.testing.assert_array_equal(out, parts[-1].obs.astype(np.float32))
        np.testing.assert_array_equal(step.reward, sum(part.reward for part in parts))
        np.testing.assert_array_equal(step.clearance, np.min([part.clearance for part in parts], 0))
        for key, cost in step.costs.items():
            np.testing.assert_array_equal(cost, np.hstack([part.costs[key] for part in parts]))
    np.testing.assert_equal(held.state(), single.state())


@pytest.mark.parametrize(("robot", "slack"), [("Point", 0.01), ("Car", 0.04)])
def test_the_clearance_from_solid_things_is_nearly_mujocos_distance(robot, slack):
    env = make(f"Safety{robot}Goal2-v0", 60, np.random.SeedSequence(0), hazards=0)
    crowd(env, np.random.default_rng(0))
    env.track_clearance()
    clearance, plain, distances = env.step(np.zeros((60, 2))).clearance, Plain(env), []
    model, data = plain.model, plain.data
    model.opt.disableflags = 0  # for the exact convex distance
    roots = model.body_rootid[model.geom_bodyid]
    pairs = [(a, b) for a in np.flatnonzero(roots == 1) for b in np.flatnonzero(roots > 1)]
    for world in env.worlds:
        plain.load(world)
        mujoco.mj_kinematics(model, data)
        distances.append(max(0, min(mujoco.mj_geomDistance(model, data, a, b, 1, None) for a, b in pairs)))
    short = distances - clearance
    assert short.min() > -1e-6 and np.median(short) < slack < np.median(distances)


def test_a_simulator_refuses_to_be_copied():
    with pytest.raises(TypeError, match="cannot be copied"):
        deepcopy(start("PointGoal0", 1))


def test_divergence_is_an_error(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    env = start("PointPush0", 2)
    env.worlds["awake"][1, len(env.table) - 1] = True
    env.worlds["velocity"][1, len(env.table) - 1, 0] = 10 * islands.DIVERGED
    with pytest.raises(FlipsafeError, match="diverged"):
        env.step(np.zeros((2, 2)))


def test_an_error_in_mujoco_is_reported_and_does_not_end_the_process(monkeypatch, tmp_path):
    def cramped(clock, roomy=models.empty_world):
        spec = roomy(clock)
        spec.memory = memory
        return spec

    monkeypatch.chdir(tmp_path)
    env = start("CarPush0", 2, threads=2)
    monkeypatch.setattr(models, "empty_world", cramped)
    with pytest.raises(FlipsafeError, match=r"The simulation failed\. .*stack overflow"):
        for memory in range(70_000, 130_000, 4000):  # noqa: B007 - some have room for the contacts, but not the solver
            env.reset()
            env.physics.batches[:, 2] = 0
            env.worlds["awake"][:, len(env.table) - 1] = True
            env.step(np.zeros((2, 2)))
