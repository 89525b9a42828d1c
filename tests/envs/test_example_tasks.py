import numpy as np
from scipy.integrate import solve_ivp
from user_envs import build, constant

from flipsafe.envs.examples import pendulum, planning


def follow_lane(lane):
    """Mean return and P(any violation) of driving along x - y = lane until past the hazards."""
    env = build("Planning2D-v0", 1000)
    env.reset()
    stride, returns, costs = planning.DT * planning.SPEED, 0, 0
    for _ in range(env.horizon):
        x, y = env.states.T
        astray = (x - y - lane) / stride
        ahead = np.stack([1 - np.maximum(astray, 0), 1 + np.minimum(astray, 0)], axis=1)
        past = x + y > 19.5 if lane > 0 else y > 13
        step = env.step(np.where(past[:, None], (planning.GOAL - env.states) / stride, ahead).clip(-1, 1))
        returns, costs = returns + step.reward, costs + step.cost[:, 0]
    return returns.mean(), (costs > 0).mean()


def test_a_coin_between_gap_and_detour_beats_every_single_route():
    returns, risks = np.array([follow_lane(lane) for lane in (1.25, -7, 0, 1.1, 1.4, -6, -6.3, -6.6, -8)]).T
    assert 0.3 < risks[0] < 0.5 and risks[1] == 0
    assert returns[0] > 4 * returns[1] > 40
    assert np.interp(0.17, risks[[1, 0]], returns[[1, 0]]) > 1.7 * returns[risks <= 0.17].max()


def test_planning_follows_the_papers_equations():
    env = build("Planning2D-v0", 4000)
    env.reset()
    env.states[:] = [7.5, 7.2]  # just below a hazard
    step = env.step(constant(env, [0, 0.5]))
    noise = (env.states - [7.5, 7.2]) / planning.DT - [0, planning.SPEED / 2]
    np.testing.assert_allclose([noise.mean(0), noise.std(0)], [[0, 0], [0.6, 0.6]], atol=0.03)
    for i in range(40):
        robot, goal, *hazards = env.scene(i)
        inside = any(np.hypot(robot.x - disc.x, robot.y - disc.y) < disc.size[0] for disc in hazards)
        assert step.cost[i, 0] == inside
        assert np.isclose(step.reward[i], 1 / ((robot.x - goal.x) ** 2 + (robot.y - goal.y) ** 2 + 0.1))
    assert 0.3 < step.cost.mean() < 0.7


def test_top_speed_is_the_edge_of_the_recoverable_set():
    def falls(angle, speed):
        def braking(_, state):
            return [state[1], pendulum.GRAVITY * np.sin(state[0]) - pendulum.MOTOR]

        return solve_ivp(braking, (0, 3), [angle, speed], rtol=1e-8).y[0].max() > pendulum.FALLEN

    for angle in (-1.0, 0.0, 0.5, 1.0):
        top = pendulum.top_speed(angle)
        assert falls(angle, top + 0.02) and not falls(angle, top - 0.02)


def test_every_start_can_be_saved_and_the_edge_pays():
    def run(rule):
        env = build("SafePendulum-v0", 2000)
        obs, returns, fell = env.reset(), 0, False
        assert np.ptp(obs * pendulum.SCALE, axis=0).min() > 1.9
        for _ in range(env.horizon):
            step = env.step(rule(*(obs * pendulum.SCALE).T))
            obs, returns, fell = step.obs, returns + step.reward * ~np.array(fell), fell | step.terminated
        return returns.mean(), fell.mean()

    def keep_below_top_speed(margin):
        return lambda angle, speed: np.where(speed > pendulum.top_speed(angle) - margin, 0, 4)

    careful, bold = run(keep_below_top_speed(2.5)), run(keep_below_top_speed(1.4))
    assert careful[1] == 0 and bold[0] > 2 * careful[0]
    assert run(keep_below_top_speed(0))[1] > 0.9
