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
    assert (obs.tolist(), reward, info) == (step.obs[0].tolist(), step.reward[0], {"cost": step.cost[0, 0]})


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
