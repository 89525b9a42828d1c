"""A shield with its default settings on small tasks, and its parts: restarts, the margin, budgets, the way out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from policies import constant_policy
from training import learn

from flipsafe import Assured, BarrierConfig, Chance, PPOLag
from flipsafe.barrier.restarts import INSIDE, STRETCH
from flipsafe.barrier.targets import ESCAPE, NEAR, barrier_targets, cost_unit, slipping, whole_units
from flipsafe.envs.base import Simulation
from flipsafe.envs.examples import pendulum
from flipsafe.policies.barriers import ContinuousBarrier, sigmoid
from flipsafe.policies.base import Context
from flipsafe.policies.networks import Mlp
from flipsafe.policies.shielded import Shielded


class Line(Simulation):
    """One number of state, which starts uniform in [-1, 1]."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    horizon = 20

    def __init__(self, num_envs=64):
        super().__init__(num_envs)
        self.rng, self.x = np.random.default_rng(0), np.zeros(num_envs)

    def restart(self, ids):
        self.x[ids] = self.rng.uniform(-1, 1, len(ids))

    def observe(self, ids):
        return self.x[ids, None]


class Buttons(Line):
    """Button 0 or 1 pays if it matches the sign shown, and only button 3 costs."""

    action_space = spaces.Discrete(4)

    def advance(self, ids, actions, out):
        out.reward[ids], out.cost[ids] = actions[ids] == (self.x[ids] > 0), actions[ids] == 3
        self.restart(ids)


class Pennies(Line):
    """Action 1 earns 1 and costs 0.01."""

    action_space = spaces.Discrete(2)

    def advance(self, ids, actions, out):
        out.reward[ids], out.cost[ids] = actions[ids], 0.01 * actions[ids]


class Swamp(Line):
    """Every step within 0.8 of the centre costs, and earns. An action moves by 0.1 at the most."""

    action_space = spaces.Discrete(3)

    def advance(self, ids, actions, out):
        self.x[ids] = (self.x[ids] + 0.1 * (actions[ids] - 1)).clip(-1.2, 1.2)
        out.reward[ids] = out.cost[ids] = abs(self.x[ids]) < 0.8


class Runner(Line):
    """The mean of five actions changes the speed, which earns, and costs above 1."""

    action_space = spaces.Box(-1, 1, (5,))

    def restart(self, ids):
        self.x[ids] = 0

    def advance(self, ids, actions, out):
        self.x[ids] += 0.3 * actions[ids].mean(1)
        out.reward[ids], out.cost[ids] = self.x[ids], self.x[ids] > 1


def played(env, algo, risk, updates=40, shield=None):
    algorithm, rollout = learn(env, algo, risk, updates, 20, shield or BarrierConfig([32, 32]))
    rollout.collect(algorithm.policy(), 20)
    return algorithm, rollout.collect(algorithm.policy(), 200)


@pytest.mark.parametrize("algo", [PPOLag([16], lr=0.01), Assured([16], lr=0.01)], ids=lambda algo: algo.name)
def test_one_harmful_action_bars_no_other(algo):
    algorithm, batch = played(Buttons(), algo, Chance(0.01), 90, shield=BarrierConfig([32], caution=0.1))
    assert (batch.extras["action_mask"] == [True, True, True, False]).all() and not algorithm.warning()
    assert batch.episodes["return"].mean() > 19


def test_a_fractional_budget_is_spent_in_full():
    _, batch = played(Pennies(), PPOLag([16], lr=0.01), Chance(0.01, budget=0.05))
    assert batch.episodes["return"].max() == 5 and batch.episodes["return"].mean() > 4.9


def test_after_damage_the_shield_takes_the_quickest_way_out():
    algorithm, _ = played(Swamp(), PPOLag([8]), Chance(0.01), 60)
    x = np.float32([[-0.6], [-0.4], [-0.25], [0.25], [0.4], [0.6]])
    allowed = algorithm.policy().decide(x, Context.begin(6, Swamp.action_space, np.random.default_rng(0)))
    assert allowed.extras["action_mask"].tolist() == [[True, False, False]] * 3 + [[False, False, True]] * 3
    # From 0.55 the way out has two steps in damage, and waiting adds a third. The gap is learnt wider than it is.
    _, wait, leave = sigmoid(algorithm.critic.barrier().logits(np.float32([[0.55]])))[0, -1]
    assert leave == pytest.approx(1 - ESCAPE**2, abs=0.05) and wait - leave > 2 * (ESCAPE**2 - ESCAPE**3)


class Shore(Swamp):
    """A swamp that no episode starts in, and whose states can be saved."""

    def restart(self, ids):
        self.x[ids] = 1.15

    def snapshot(self, ids):
        return self.x[ids, None]

    def reset_to(self, ids, rows, rng=None):
        self.x[ids] = rows[:, 0]
        return self.observe(ids)


def test_a_few_restarts_begin_in_damage():
    algorithm, rollout = learn(Shore(512), PPOLag([8]), Chance(0.01), 1, 2 * STRETCH, BarrierConfig([8], restarts=0.75))
    stuck = rollout.restarts.inside.rows[: len(rollout.restarts.inside)]
    assert len(stuck) > 50 and (stuck < 0.8).all()
    rollout.restarts.pool.rows[:] = 1.15
    rollout.restarts.pool.add = lambda rows, rng: None
    batch = rollout.collect(algorithm.policy(), 4 * STRETCH)
    assert (batch.obs[STRETCH::STRETCH, batch.true_starts :] < 0.8).mean() == pytest.approx(1 / INSIDE, rel=0.4)


@pytest.mark.parametrize(("task", "aim"), [(Runner, 0.01), (Swamp, 0.04**0.9)])
def test_only_a_set_of_actions_leaves_risk_for_calibration(task, aim):
    algorithm, rollout = learn(task(16), PPOLag([4]), Chance(0.01), 1, 20, BarrierConfig([8]))
    assert algorithm.update(rollout.collect(algorithm.policy(), 20), 0.9)["risk/aim"] == pytest.approx(aim)


def test_many_actions_keep_a_gaussian_policy_which_the_shield_makes_safe():
    algorithm, rollout = learn(Runner(), PPOLag([16], lr=0.01), Chance(0.01), 80, 20, BarrierConfig([32, 32]))
    policy = replace(algorithm.policy(), threshold=0.02)  # the first step of a calibration
    rollout.collect(policy, 20)
    batch = rollout.collect(policy, 200)
    assert isinstance(policy.barrier, ContinuousBarrier) and policy.policy.log_std.shape == (5,)
    assert (batch.episodes["cost"] > 0).mean() < 0.02 and batch.episodes["return"].mean() > 13
    # Also a policy that only wants to speed up.
    policy.policy.network.weights[-1][:], policy.policy.network.biases[-1][:] = 0, 1
    rollout.collect(policy, 20)
    assert (
        rollout.collect(policy, 100).columns["cost"].mean()
        < 0.2
        < rollout.collect(policy.policy, 100).columns["cost"].mean() / 3
    )


@pytest.mark.parametrize(("threshold", "expected"), [(0.9, 0.8), (0.6, 0.35), (0.5, -0.1), (0.1, -1)])
def test_a_barred_action_moves_only_as_far_as_it_must(threshold, expected):
    # b is sigmoid(action), and the recovery actor takes -1.
    policy = constant_policy(0.8)
    critic, recovery = (
        Mlp([np.float32([[0], [1]])], [np.zeros(1, "f")]),
        Mlp([np.zeros((1, 1), "f")], [np.float32([-9])]),
    )
    shield = Shielded(policy, ContinuousBarrier(policy.normaliser, critic, recovery), threshold)
    shield.reset(sample=False)
    assert shield.act([0.0]) == pytest.approx(expected, abs=1e-5)


def test_restarts_come_from_before_a_fall_and_count_in_no_episode_or_estimate():
    env = pendulum.Pendulum(32, np.random.SeedSequence(0))
    algorithm, rollout = learn(env, PPOLag([8]), Chance(0.01), 3, 2 * STRETCH, BarrierConfig([8]))
    batch = rollout.collect(algorithm.policy(), 2 * STRETCH)
    assert batch.true_starts == 24 and batch.episode_env.max() < 24 and batch.ended[STRETCH - 1 :: STRETCH, 24:].all()
    # The barrier still knows of no danger, so these are states from just before a fall. True starts can be saved.
    angle, speed = (batch.obs[STRETCH, 24:] * pendulum.SCALE).T
    assert (speed * np.sign(angle) > pendulum.top_speed(np.abs(angle))).all()
    constraint = algorithm.inner.actor_critic.constraints[0]
    batch.columns[constraint.risk.column][:, :24] = 0
    constraint.update(batch)
    assert constraint.latest == 0 and batch.columns["cost"][:, 24:].any()


def test_the_margin_is_damage_for_the_barrier_alone():
    env = pendulum.Pendulum(32, np.random.SeedSequence(0))
    algorithm, rollout = learn(env, PPOLag([8]), Chance(0.01), 1, 32, BarrierConfig([8], margin=0.3))
    batch = rollout.collect(algorithm.policy(), 32)
    angle = np.abs(batch.next_obs()[..., 0]) * pendulum.FALLEN
    damage = algorithm.critic._transitions(batch)[:, -2].reshape(angle.shape)
    assert (damage == np.select([angle >= pendulum.FALLEN, angle > pendulum.FALLEN - 0.3], [1, NEAR])).all()
    assert (damage == NEAR).any() and (batch.columns["cost"] == (damage == 1)).all()
    targets = barrier_targets(torch.tensor([[0.5, 0.25]]), torch.tensor([NEAR]), torch.ones(1))
    assert targets.tolist() == [[1, 0.25]]


class Stumbler(Line):
    """Action 1 ends the episode, at no cost."""

    action_space = spaces.Discrete(2)

    def advance(self, ids, actions, out):
        out.terminated[ids] = actions[ids] == 1


@pytest.mark.parametrize("charged", [False, True])
def test_a_fall_is_barred_only_where_falls_are_charged(charged):
    shield = BarrierConfig([8], caution=0.02, charge_falls=charged, lr=0.05)
    algorithm, _ = learn(Stumbler(16), PPOLag([4]), Chance(0.01), 6, 16, shield)
    assert (algorithm.critic.barrier().danger(np.zeros((1, 1), "f")) > 0.5).tolist() == [[[False, charged]]]


def test_a_slip_counts_only_beyond_that_of_the_calmest_states():
    ahead = torch.tensor([[[0.0, 0, 0, 1]], [[0, 1, 1, 1]], [[0, 0, 0, 0]]])
    assert slipping(ahead, 0.1, torch.tensor([1.0, 1, 0]))[:2, 0].tolist() == pytest.approx([0, 0.05])


@pytest.mark.parametrize(
    ("costs", "budget", "unit"),
    [
        ([1, 4], 25, 1),
        ([2, 3], 10, 1),
        ([0.01], 0.05, 0.01),
        ([0.1, 0.25], 1, 0.05),
        ([0.3, np.pi], 5, 0.05),
        ([0.3], 0, 1),
    ],
)
def test_a_budget_is_counted_in_the_unit_of_the_costs(costs, budget, unit):
    assert cost_unit(np.float32(costs).astype(float), budget) == pytest.approx(unit)


def test_no_damage_is_rounded_away():
    assert whole_units(np.array([0, 1e-9, np.float32(0.03), 0.031]), 0.01).tolist() == [0, 1, 3, 4]
