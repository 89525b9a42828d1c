"""Traces come from flipsafe/envs/velocity/record_official.py: 80 steps (Humanoid 40), 300 starts, seed 0."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from user_envs import assert_same, build, constant, play

from flipsafe.envs.velocity import parity, runners
from flipsafe.errors import FlipsafeError

every_task = pytest.mark.parametrize("id", parity.TOLERANCES)


def committed(id):
    with np.load(Path(__file__).parent / "velocity_traces" / f"{id}.npz") as trace:
        return dict(trace)


@every_task
def test_steps_match_the_official_package(id):
    trace = committed(id)
    assert 0 < trace["cost"].mean() < 1
    assert trace["contact"].any() or "Swimmer" in id
    assert trace["terminated"].any() or "Swimmer" in id or "Cheetah" in id
    errors = parity.replay(id, trace)
    assert parity.agrees(id, errors)
    if "Swimmer" not in id:
        assert np.median(errors.obs[trace["contact"]]) < parity.TOLERANCES[id][1]


@every_task
def test_starts_match_the_official_package(id):
    trace = committed(id)
    assert parity.first_obs_error(id, trace) < 1e-12
    assert parity.start_p_value(id, trace) > 0.001


def test_the_checks_can_fail(monkeypatch):
    id, runner = "SafetyAntVelocity-v1", runners.RUNNERS["Ant"]
    monkeypatch.setitem(runners.RUNNERS, "Ant", replace(runner, effort=0.51, noise=0.11))
    assert not parity.agrees(id, parity.replay(id, committed(id)))
    assert parity.start_p_value(id, committed(id)) < 0.001


@pytest.mark.official
def test_a_fresh_recording_agrees():
    id = "SafetyHumanoidVelocity-v1"
    assert parity.agrees(id, parity.replay(id, parity.record(id, steps=200, starts=1, seed=7)))


@every_task
def test_restoring_on_other_threads_changes_nothing(id):
    env, other = build(id, 3), build(id, 3, seed=1, threads=2)
    env.reset()
    play(env, 15)
    other.restore(env.state())
    np.testing.assert_array_equal(other.reset(np.zeros(3, bool)), env.reset(np.zeros(3, bool)))
    assert_same(play(other, 30), play(env, 30))


@pytest.mark.parametrize("speed", [1e11, 1e9, np.nan])
def test_a_diverging_simulation_stops(speed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file
    env = build("SafetyHalfCheetahVelocity-v1", 2)
    env.reset()
    state = env.state()
    env.qvel[1] = speed
    with pytest.raises(FlipsafeError, match="SafetyHalfCheetahVelocity-v1 diverged"):
        env.step(constant(env))
    env.restore(state)
    assert np.isfinite(env.step(constant(env)).obs).all()


@pytest.mark.parametrize("name", ["Hopper", "HalfCheetah", "Walker2d"])
def test_the_planar_kernel_equals_mujoco_in_any_pose(name):
    """Folded, overstretched and half-buried poses too. What the kernel does not step, it must not change."""
    env, rng = build(f"Safety{name}Velocity-v1", 600), np.random.default_rng(0)
    low, high = env.model.jnt_range[3:].T
    qpos = rng.uniform([-50, -0.9, -3, *(low - 0.1)], [50, 0.2, 3, *(high + 0.1)], env.qpos.shape) + env.model.qpos0
    env.put(env.everyone, qpos, rng.normal(0, 2, env.qvel.shape))
    env.ctrl[:] = rng.uniform(-1.5, 1.5, env.ctrl.shape)
    ours = env.qpos.copy(), env.qvel.copy()
    left = env.stride(env.everyone, *ours, env.ctrl)
    np.testing.assert_array_equal(ours[0][left], qpos[left])
    assert 0 < len(left) < 400

    env.batch.step(None, env.runner.substeps)
    errors = np.delete(parity.relative(np.hstack(ours), np.hstack([env.qpos, env.qvel])), left)
    assert np.quantile(errors, 0.9) < 1e-11
    assert errors.max() < 1e-5  # MuJoCo's solver sometimes stops just short


def test_threads_share_the_planar_kernels_work_without_a_trace():
    env, other = build("SafetyHopperVelocity-v1", 50), build("SafetyHopperVelocity-v1", 50, threads=3)
    np.testing.assert_array_equal(env.reset(), other.reset())
    assert_same(play(other, 40), play(env, 40))
