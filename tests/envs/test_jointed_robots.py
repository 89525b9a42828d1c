"""Racecar, Ant and Doggo, which MuJoCo steps throughout: against official traces, and against their whole models."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from plain_mujoco import Plain, solids, start

from flipsafe.envs import catalog
from flipsafe.envs.navigation import IDS, models, parity, physics
from flipsafe.envs.navigation.driver import drive
from flipsafe.envs.navigation.robots import ROBOTS
from flipsafe.envs.navigation.world import SUBSTEPS

JOINTED = ("Racecar", "Ant", "Doggo")


def traces(robot):
    for env_id in (id for id in IDS if IDS[id][0] == robot):
        with np.load(Path(__file__).with_name("traces") / f"{env_id}.npz") as file:
            yield env_id, dict(file)


@pytest.mark.parametrize("robot", JOINTED)
def test_single_steps_spaces_and_first_observations_match(robot):
    """Each trace is short, so the tolerances, which are quantiles, apply to a robot's twelve together."""
    errors, charged = [], set()
    for env_id, trace in traces(robot):
        errors.append(error := parity.replay(env_id, trace))
        assert np.median(error.lidar) < 1e-3 and np.median(error.reward) < 1e-4, env_id
        env = parity.adopt(env_id, trace, "start")
        for space, bounds in ((env.observation_space, "observation_bounds"), (env.action_space, "action_bounds")):
            np.testing.assert_array_equal([space.low, space.high], trace[bounds])
        assert env.horizon == catalog.horizon(env_id) and (robot == "Ant" or env.horizon == trace["lengths"][0])
        # Racecar starts exactly on the floor, where rounding decides what its accelerometer feels.
        felt = slice(3 * (robot == "Racecar"), None)
        np.testing.assert_allclose(env.observe(env.everyone)[:, felt], trace["start_obs"][:, felt], atol=1e-6)
        charged |= {name for name in env.cost_names if np.any(trace.get(f"cost_{name}", 0))}
    errors = parity.Errors(*map(np.concatenate, zip(*errors, strict=True)))
    assert parity.agrees(env_id, errors) and errors.contact.sum() > 30 and len(charged) == 7
    assert not parity.agrees(env_id, errors._replace(reward=errors.reward + 1e-3))


def old_runge_kutta(model, data):
    """MuJoCo 2.3.3's step, which adds the stages' angular velocities as if they were in one frame."""
    qpos, qvel, slopes = data.qpos.copy(), data.qvel.copy(), []
    for weights in ([0.5], [0, 0.5], [0, 0, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]):
        mujoco.mj_forward(model, data)
        slopes.append([data.qvel.copy(), data.qacc.copy()])
        velocity, acceleration = np.tensordot(weights, slopes, 1)
        data.qpos, data.qvel = qpos, qvel + model.opt.timestep * acceleration
        mujoco.mj_integratePos(model, data.qpos, velocity, model.opt.timestep)


def test_ants_model_is_exact_under_the_official_integrator():
    model, errors = models.build(ROBOTS["Ant"], []), []
    data = mujoco.MjData(model)
    for _, trace in traces("Ant"):
        for row in np.flatnonzero(~trace["contact"])[:4]:
            data.qpos, data.qvel, data.ctrl = (trace[key][row] for key in ("before_qpos", "before_qvel", "action"))
            for _ in range(SUBSTEPS):
                old_runge_kutta(model, data)
            mujoco.mj_forward(model, data)
            errors.append(abs(data.sensordata[:20] - trace["obs"][row, :20]).max())
    assert len(errors) == 48 and max(errors) < 1e-6


def test_an_ant_that_falls_ends_its_episode_as_the_official_one_does():
    fell = [(env_id, trace) for env_id, trace in traces("Ant") if trace["terminated"].any()]
    for env_id, trace in fell[:4]:
        ended = parity.adopt(env_id, trace, "before").step(trace["action"]).terminated
        np.testing.assert_array_equal(ended, trace["terminated"])
    assert len(fell) >= 4


def test_ants_joints_start_as_scattered_as_the_official_ones():
    native = start("AntGoal0", 1000).worlds["qpos"][:, 7:15]
    centre = np.pi / 2 * np.array([0, 1, 0, -1, 0, -1, 0, 1])
    np.testing.assert_allclose(np.quantile(native - centre, [0, 0.5, 1], axis=0).T, [[-0.1, 0, 0.1]] * 8, atol=0.01)
    assert abs(np.corrcoef(native.T) - np.eye(8)).max() < 0.12
    official = np.concatenate([trace["start_qpos"][:, 7:] for _, trace in traces("Ant")])
    assert 0.09 < abs(official - centre).max() <= 0.1


@pytest.mark.parametrize(("robot", "task"), [("Racecar", "Push2"), ("Ant", "Goal1"), ("Doggo", "Circle2")])
def test_layouts_are_those_that_the_official_package_gives_point(robot, task):
    layouts = dict(traces("Point"))[f"SafetyPoint{task}-v0"]
    assert parity.layout_p_value(f"Safety{robot}{task}-v0", layouts) > 0.001


def amid_things(name, count, threads=1):
    """Robots that stand just short of a solid thing, with their goal behind it."""
    env, rng = start(name, count, threads=threads), np.random.default_rng(0)
    thing = env.worlds["pose"][env.everyone, chosen := rng.choice(solids(env), count), :2]
    env.worlds["pose"][:, 1, :2] = thing + np.array([1, 0])
    xy = thing - np.outer(0.27 + 1.3 * env.table["size"][chosen], [1, 0])
    qpos, qvel = env.robot.place(xy, rng.normal(0, 0.2, count), 0.8)
    qpos[:, 2] += 1e-4  # exactly on the floor, rounding would decide which wheels touch
    env.physics.place(env.worlds, env.everyone, qpos, qvel)
    return env


@pytest.mark.parametrize("name", ["RacecarGoal2", "AntGoal2", "AntButton1", "DoggoGoal2", "DoggoPush2"])
def test_small_models_step_as_the_whole_one_does(name):
    env, rng = amid_things(name, 8), np.random.default_rng(0)
    plain, obs, errors, contacts = Plain(env), env.observe(env.everyone), [], 0
    plain.model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    for tick in range(12):
        before, actions = env.worlds.copy(), drive(name, obs, rng, tick)
        obs = env.step_once(env.everyone, actions)[0]
        for i in env.everyone if tick else ():  # in the first step, rounding decides whether gremlins drag
            plain.load(before[i])
            contacts += plain.step(actions[i])
            assert (env.worlds["touched"][i, plain.members] == plain.contacts()).all()
            things = env.worlds["pose"][i, plain.loose] - plain.loose_state(plain.data.qpos, 7)
            errors.append([abs(obs[i, :12] - plain.data.sensordata[:12]).max(), abs(things).max()])
    assert contacts > 8
    assert np.median(errors) < 1e-8 and np.max(errors) < 1e-4


def test_a_thing_that_is_struck_into_another_brings_that_one_in(monkeypatch):
    """The first model leaves out the second vase, which is beyond the robot's reach."""
    results = []
    for slacks in (physics.SLACKS, (1000.0,)):
        monkeypatch.setattr(physics, "SLACKS", slacks)
        env = start("DoggoGoal2", 1)
        vases, pose = solids(env), env.worlds["pose"][0]
        pose[vases, 0], pose[vases, 1], pose[vases, 3:] = 5 + np.arange(10), 0, (1, 0, 0, 0)
        pose[vases[:2], :2] = (0.26, 0.01), (0.56, 0.04)
        pose[vases[1], 3:] = np.cos(0.1), 0, 0, np.sin(0.1)  # between parallel faces, rounding picks the contacts
        qpos, qvel = env.robot.place(np.zeros((1, 2)), np.zeros(1), 1.2)
        qpos[:, 2] = 0.12
        env.physics.place(env.worlds, env.everyone, qpos, qvel)
        env.step(np.zeros((1, 12)))
        results.append(pose[vases[:2]].copy())
        assert bool(env.physics.batches[0, 2]["handle"]) == (len(slacks) > 1), "the model of one vase was tried first"
    assert results[1][1, 0] > 0.561
    np.testing.assert_allclose(*results, atol=1e-7)


@pytest.mark.parametrize("robot", JOINTED)
def test_the_hull_contains_the_robot_in_any_posture(robot):
    robot, rng = ROBOTS[robot], np.random.default_rng(0)
    spec = models.empty_world(robot.clock)
    body = spec.worldbody.add_body(name="robot")
    body.add_site(name="robot")
    robot.build(spec, body)
    spec.worldbody.add_body(mocap=True).add_geom(size=(1e-3, 0, 0))
    model = spec.compile()
    data, gaps = mujoco.MjData(model), []
    model.opt.disableflags = 0  # for the exact convex distance
    for _ in range(600):
        low, high = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], (-3, 3)).T
        direction = rng.normal(size=3)
        data.qpos[7:], data.mocap_pos = rng.uniform(low, high), 5 * direction / np.linalg.norm(direction)
        mujoco.mj_kinematics(model, data)
        true = min(mujoco.mj_geomDistance(model, data, g, model.ngeom - 1, 9, None) for g in range(1, model.ngeom - 1))
        gaps.append(true + 1e-3 - np.linalg.norm(np.maximum(abs(data.mocap_pos[0]) - robot.hull, 0)) + robot.rounding)
    assert -1e-5 < min(gaps) < 0.04


@pytest.mark.parametrize("name", ["RacecarButton1", "AntGoal2", "DoggoPush1"])
def test_restore_snapshots_and_threads_change_nothing(name):
    def run(env, steps):
        rng, obs, results = np.random.default_rng(1), env.observe(env.everyone), []
        for tick in range(steps):
            step = env.step(drive(name, obs, rng, tick), repeat=2)
            obs = step.obs
            results.append(np.column_stack([*step[:7], *step.costs.values()]))
        return np.array(results)

    env, restored, moved = amid_things(name, 6), start(name, 6, seed=1, threads=2), start(name, 6, seed=2)
    env.age[::2] = env.horizon - 11
    run(env, 4)
    restored.restore(env.state())
    first = moved.reset_to(moved.everyone, env.snapshot(env.everyone))
    np.testing.assert_array_equal(first, env.observe(env.everyone))
    expected = run(env, 4)
    np.testing.assert_array_equal(run(restored, 4), expected)
    np.testing.assert_array_equal(run(moved, 1)[0, :, env.width], expected[0, :, env.width])  # the rewards
    assert (env.age[::2] < 8).all()
