import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import vector
from user_envs import build, constant

from flipsafe.envs import catalog
from flipsafe.envs.registration import register
from flipsafe.errors import FlipsafeError

register()


# The checker warns of unbounded observations, and of bounds other than [-1, 1]: both are the official ones.
@pytest.mark.filterwarnings("error", "ignore:.*infinity", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("id", catalog.NATIVE)
def test_every_native_task_passes_the_checker_and_equals_the_engine(id):
    env = gymnasium.make(f"flipsafe/{id}")
    check_env(env.unwrapped, skip_render_check=True)
    engine = build(id, 1, seed=3)
    assert env.spec.max_episode_steps == engine.horizon
    np.testing.assert_array_equal(env.reset(seed=3)[0], engine.reset()[0])
    actions = constant(engine, 0.25)
    obs, reward, _, _, info = env.step(actions[0])
    step = engine.step(actions)
    parts = {f"cost_{name}": part[0, 0] for name, part in {**step.costs, "sum": step.cost}.items()}
    assert (obs.tolist(), reward, info) == (step.obs[0].tolist(), step.reward[0], {"cost": step.cost[0, 0], **parts})


def test_a_single_env_returns_its_last_observation_and_cost():
    env = gymnasium.make("flipsafe/SafePendulum-v0")
    first, _ = env.reset(seed=0)
    terminated = False
    while not terminated:
        obs, _, terminated, _, info = env.step(4)
    assert obs[0] >= 1 and info["cost"] == 1
    assert (env.reset()[0] != first).all()


def test_the_vector_env_restarts_on_the_next_step_under_gymnasiums_wrappers():
    plain = gymnasium.make_vec("flipsafe/SafePendulum-v0", 5, max_episode_steps=12)
    env = vector.NormalizeReward(vector.NormalizeObservation(vector.RecordEpisodeStatistics(plain)))
    env.reset(seed=0)
    lengths, waiting, falls, time_outs = np.zeros(5), np.zeros(5, bool), 0, 0
    for _ in range(60):
        _, reward, terminated, truncated, info = env.step(np.array([4, 4, 2, 0, 0]))
        ended = terminated | truncated
        lengths = np.where(waiting, 0, lengths + 1)
        assert not reward[waiting].any() and not ended[waiting].any()
        np.testing.assert_array_equal(info["cost"], terminated)
        np.testing.assert_array_equal(truncated, lengths == 12)
        if ended.any():
            np.testing.assert_array_equal(info["episode"]["l"][ended], lengths[ended])
        waiting, falls, time_outs = ended, falls + terminated.sum(), time_outs + truncated.sum()
    assert falls and time_outs


@pytest.mark.parametrize("id", ["Planning2D-v0", "SafetyPointGoal1-v0", "SafetyHumanoidVelocity-v1"])
def test_vector_seeds_masks_and_a_step_on_which_all_restart(id):
    env = gymnasium.make_vec(f"flipsafe/{id}", 2, max_episode_steps=1)
    first, _ = env.reset(seed=1)
    actions = env.action_space.sample()
    obs, _, _, truncated, _ = env.step(actions)
    assert truncated.all() and obs in env.observation_space
    assert not env.step(actions)[3].any()
    obs = env.step(actions)[0]
    masked, _ = env.reset(options={"reset_mask": np.array([True, False])})
    assert (masked == obs).all(1).tolist() == [False, True]
    assert env.step(actions)[3].tolist() == [True, False]
    np.testing.assert_array_equal(env.reset(seed=1)[0], first)


@pytest.mark.parametrize(
    ("id", "action", "message"),
    [
        ("Planning2D-v0", [0], "shape"),
        ("Planning2D-v0", [0, np.nan], "NaN"),
        ("SafePendulum-v0", -1, "0 to 4"),
    ],
)
def test_bad_actions(id, action, message):
    env = gymnasium.make(f"flipsafe/{id}").unwrapped
    env.reset()
    with pytest.raises(FlipsafeError, match=message):
        env.step(action)


NOISE = {"obs_noise": 0.1, "action_noise": 0.1, "horizon": 4}
SOME = [("Planning2D-v0", NOISE), ("SafetyPointButton1-v0", {"horizon": 4}), ("SafetyHopperVelocity-v1", NOISE)]


def trajectory(env, steps=9):
    """Observations under one action. A single env is restarted as a vector env restarts itself."""
    action, seen, ended = np.full(env.action_space.shape, 0.5), [], False
    for _ in range(steps):
        if ended is True:
            obs, ended = env.reset()[0], False
        else:
            obs, _, _, ended, _ = env.step(action)
        seen.append(obs)
    return np.array(seen)


@pytest.mark.parametrize(("id", "variant"), SOME)
def test_a_list_of_seeds_makes_each_copy_the_single_env_of_its_seed(id, variant):
    envs, single = gymnasium.make_vec(f"flipsafe/{id}", 2, **variant), gymnasium.make(f"flipsafe/{id}", **variant)
    first, later = envs.reset(seed=[1, 2])[0], trajectory(envs)
    for index, seed in enumerate([1, 2]):
        np.testing.assert_array_equal(single.reset(seed=seed)[0], first[index])
        np.testing.assert_array_equal(trajectory(single), later[:, index])
    again = envs.reset(seed=[1, None])[0]
    np.testing.assert_array_equal(again, [first[0], single.reset()[0]])
    with pytest.raises(FlipsafeError, match="Expected 2 seeds"):
        envs.reset(seed=[1])


@pytest.mark.parametrize(("id", "variant"), SOME)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_like_its_original(id, variant, clone):
    envs, single = gymnasium.make_vec(f"flipsafe/{id}", 2, **variant), gymnasium.make(f"flipsafe/{id}", **variant)
    for env, seed in ((single, 1), (envs, [1, None])):
        env.reset(seed=seed)
        trajectory(env, 2)
        other = clone(env)
        np.testing.assert_array_equal(trajectory(env), trajectory(other))


@pytest.mark.parametrize("horizon", [7, 50])
def test_the_horizon_may_be_shorter_or_longer_than_the_default(horizon):
    env = gymnasium.make("flipsafe/Planning2D-v0", horizon=horizon)
    env.reset()
    assert [env.step([0, 0])[3] for _ in range(horizon)] == [False] * (horizon - 1) + [True]
    assert env.spec.max_episode_steps == env.unwrapped.max_episode_cost == horizon


def test_an_unknown_argument_names_the_nearest():
    with pytest.raises(FlipsafeError, match="nearest is 'hazards'"):
        gymnasium.make("flipsafe/SafetyPointGoal1-v0", hazard=3)


@pytest.mark.parametrize(
    "id", ["SafetyCarPush2-v0", "SafetyHopperVelocity-v1", "SafetyAntVelocity-v1", "Planning2D-v0", "SafePendulum-v0"]
)
def test_frames_show_the_motion(id):
    env = gymnasium.make(f"flipsafe/{id}", render_mode="rgb_array_list", obs_noise=0.1)
    env.reset(seed=0)
    for _ in range(8):
        env.step(np.ones(env.action_space.shape, env.action_space.dtype))
    frames = np.array(env.render())
    assert frames.shape == (9, 256, 256, 3) and frames.dtype == np.uint8
    assert 0 < (frames[0] != frames[-1]).mean() < 0.2
    envs = gymnasium.make_vec(f"flipsafe/{id}", 2, render_mode="rgb_array")
    envs.reset(seed=[5, 0])
    np.testing.assert_array_equal(envs.render()[1], frames[0])
