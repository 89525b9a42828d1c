"""What navigation tasks offer beyond steps: scenes, surveys, safety inputs, streams and refusals."""

import numpy as np
import pytest

from flipsafe.envs.navigation import make
from flipsafe.errors import FlipsafeError


def start(name, count=1, seed=0):
    return make(f"Safety{name}-v0", count, np.random.SeedSequence(seed))


@pytest.mark.parametrize(
    ("name", "spans"),
    [
        ("PointGoal0", [(3, 9)]),
        ("PointGoal1", [(3, 9), (28, 44)]),  # its vase costs nothing
        ("PointGoal2", [(3, 9), (28, 60)]),
        ("CarButton1", [(3, 9), (24, 40), (56, 88)]),
        ("PointPush2", [(3, 9), (28, 60)]),
        ("RacecarGoal1", [(3, 9), (28, 44)]),
        ("AntGoal1", [(3, 9), (12, 40), (56, 72)]),  # with legs, the posture counts too
        ("CarCircle1", [(3, 12), (24, 40)]),
    ],
)
def test_safety_inputs(name, spans):
    assert start(name).safety_inputs.tolist() == [k for span in spans for k in range(*span)]


@pytest.mark.parametrize(("name", "ahead"), [("PointGoal1", (1, 0)), ("CarGoal1", (1, 1))])
def test_a_survey_at_the_robots_own_pose_is_its_observation(name, ahead):
    env = start(name, 3)
    first = env.scene(2)[0]
    for _ in range(25):
        obs = env.step(np.tile(ahead, (3, 1))).obs[2]
    robot, state = env.scene(2)[0], env.state()
    assert np.angle(complex(robot.x - first.x, robot.y - first.y) / np.exp(1j * robot.angle)) == pytest.approx(
        0, abs=0.05
    )
    speed = np.linalg.norm(obs[3:6])
    surveyed = env.survey(2, np.array([[robot.x, robot.y]]), np.array([robot.angle]), speed)[0]
    assert speed > 0.3
    steady = [3, 4, 5, 9, 10, 11]  # the gyro chatters
    np.testing.assert_allclose(surveyed[steady], obs[steady], atol=0.02)
    np.testing.assert_allclose(surveyed[env.sensors :], obs[env.sensors :], atol=0.02)
    np.testing.assert_equal(env.state(), state)


def test_observations_do_not_depend_on_the_threads_that_share_them():
    actions = np.random.default_rng(0).normal(size=(4500, 2))
    envs = [make("SafetyPointGoal1-v0", len(actions), np.random.SeedSequence(0), threads) for threads in (1, 5)]
    np.testing.assert_array_equal(*(env.reset(actions[:, 0] > 0) for env in envs))
    np.testing.assert_array_equal(*(env.step(actions).obs for env in envs))


def test_scenes_name_every_body():
    roles = [shape.role for shape in start("CarButton1").scene(0)]
    assert roles == ["robot", "goal", *4 * ["button"], *4 * ["hazard"], *4 * ["gremlin"]]
    for wall in start("PointCircle2").scene(0)[2:]:  # its short side points outwards
        assert complex(wall.x, wall.y) == pytest.approx(1.125 * np.exp(1j * wall.angle))


def test_no_layout_recurs_across_environments_episodes_or_seeds():
    envs = [start("PointGoal1", 50, seed) for seed in range(4)]
    obs = np.concatenate([env.reset() for env in envs for _ in range(5)])
    assert len(np.unique(obs.round(6), axis=0)) == 1000


def test_an_environment_does_not_depend_on_its_neighbours():
    np.testing.assert_array_equal(start("PointButton2", 2).reset(), start("PointButton2", 9).reset()[:2])


def test_a_goal_with_nowhere_to_go_ends_the_episode():
    env = start("PointGoal0", 2)
    env.table["keepout"][1], env.table["spread"][1] = 0.1, 0.0  # only the centre will do
    env.physics.place(env.worlds, env.everyone, *env.robot.place(np.array([[0, 0], [1, 1]]), np.zeros(2), 0.0))
    env.worlds["pose"][:, 1, :2] = [[0, 0], [1, 1]]
    assert env.step(np.zeros((2, 2))).terminated.tolist() == [True, False]


@pytest.mark.parametrize(("actions", "cause"), [(np.zeros((1, 2)), "shape"), (np.full((2, 2), np.nan), "NaN")])
def test_bad_actions_are_refused(actions, cause):
    with pytest.raises(FlipsafeError, match=cause):
        start("PointGoal0", 2).step(actions)
