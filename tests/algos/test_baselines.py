"""The baselines' losses on worked numbers, and what every algorithm owes a run."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import distributions, tensor
from toy_tasks import Dial, Temptation
from training import learn

import flipsafe
from flipsafe import CRPO, CUP, FOCOPS, P3O, PPO, EnvConfig, FlipsafeError, SACLag, Saute, TrainConfig, TRPOLag
from flipsafe.algos import ALGORITHMS, LocalModel, Minibatch
from flipsafe.algos.common.losses import lagrangian_advantage
from flipsafe.algos.common.replay import RingBuffer, multi_step
from flipsafe.algos.sac_lag import actor_loss, cautious, soft_target
from flipsafe.algos.saute import saute_reward
from flipsafe.errors import Interrupted
from flipsafe.models.distributions import Gaussian, SquashedGaussian
from flipsafe.risk.measures import Chance, Cost, Discounted, NoRisk, Window
from flipsafe.runner.run import fit, prepare

BASELINES = [PPO, TRPOLag, FOCOPS, CUP, P3O, CRPO, Saute, SACLag]

# Two decisions. The means of unit Gaussians have moved by 0.1 and 1, which are KLs of 0.005 and 0.5.
BATCH = Minibatch(
    ratio=tensor([1.1, 0.5]),
    advantage=tensor([1.0, -1.0]),
    reward_advantage=tensor([2.0, -1.0]),
    risk_advantages=tensor([[3.0], [1.0]]),
    multipliers=tensor([2.0]),
    gaps=tensor([0.2]),
    distribution=Gaussian(1, 1.0),
    parameters=tensor([[0.1, 0], [1.0, 0]]),
    anchor=torch.zeros(2, 2),
)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (PPO().loss, -(1.1 - 0.8) / 2),
        (CRPO().loss, -(1.1 - 0.8) / 2),
        (Saute().loss, -(1.1 - 0.8) / 2),
        (FOCOPS(temperature=2, radius=0.02).loss, (2 * 0.005 - 1.1) / 2),
        (FOCOPS(temperature=2, radius=1).loss, (2 * 0.005 - 1.1 + 2 * 0.5 + 0.5) / 2),
        (CUP().loss, -(2.2 - 0.8) / 2 / 3),
        (CUP().project, (0.005 + 1.1 * 6 + 0.5 + 0.5 * 2) / 2 / 3),
        (P3O().loss, -(2.2 - 0.8) / 2 + 2 * (0.2 + (3.3 + 0.8) / 2 - 2)),
    ],
)
def test_losses_on_worked_numbers(loss, expected):
    assert float(loss(BATCH)) == pytest.approx(expected, abs=1e-6)


def test_p3os_penalty_is_nothing_under_the_aim():
    assert float(P3O().loss(replace(BATCH, gaps=tensor([-0.1])))) == pytest.approx(-0.7)


def test_crpo_follows_the_reward_or_else_the_risk():
    advantages, rule = tensor([[1.0, 1.0], [-1.0, 1.0]]), CRPO(tolerance=0.1).multiplier()
    for gap, expected in ((0.05, [1, -1]), (0.15, [-1, -1])):
        multiplier = tensor([rule.update(SimpleNamespace(gap=gap), 50.0)])
        assert lagrangian_advantage(advantages, multiplier).tolist() == pytest.approx(expected, abs=0.03)


def test_trpos_step_on_worked_numbers():
    g, none = np.array([3.0, 8.0]), np.zeros((0, 2))  # under H = diag(1, 4), q = 25
    step = TRPOLag().step(LocalModel(g, none, g / [1, 4], none, np.zeros(0), 0.125)).step
    assert step == pytest.approx([0.3, 0.2])


def test_sautes_rewards_on_worked_numbers():
    reward, cost, spent = np.array([[3.0, 3, 3, -1], [0, 1, 1, 0], [2, 1, 2, 3]])
    assert saute_reward(reward, cost, spent, 2, 0.4) == pytest.approx([3, 3, -3, -2])


def test_sacs_losses_on_worked_numbers():
    values, entropy = cautious(tensor([[[4.0, 1.0]], [[6.0, 3.0]]])), tensor([2.0])
    assert values.tolist() == [[4, 2]]
    assert soft_target(tensor([[1.0, 0]]), tensor([[0.5, 0.25]]), values, entropy, 0.5).tolist() == [[3.5, 0.5]]
    assert float(actor_loss(values, entropy, tensor([3.0]), 0.5)) == pytest.approx(-((4 - 6) / 4 + 1))


def test_the_squashed_gaussians_density_equals_torchs():
    parameters, noise = torch.randn(2, 30, 4, generator=torch.Generator().manual_seed(0)).double() / 2
    action, log_prob = SquashedGaussian(2, (-5, 5)).rsample(parameters, noise[:, :2])
    normal = distributions.Normal(parameters[:, :2], parameters[:, 2:].exp())
    expected = distributions.TransformedDistribution(normal, distributions.TanhTransform()).log_prob(action).sum(1)
    torch.testing.assert_close(log_prob, expected)


@pytest.mark.parametrize("steps", [1, 3, 20])
def test_multi_step_sums_equal_a_plain_loop(steps):
    rng, discounts = np.random.default_rng(steps), np.array([0.9, 0.5])
    signals, ended = rng.normal(size=(12, 5, 2)), rng.random((12, 5)) < 0.25
    terminated = ended & (rng.random((12, 5)) < 0.5)
    total, carry, last = multi_step(signals, ended, terminated, discounts, steps)
    for t, n in np.ndindex(12, 5):
        stop = next(k for k in range(t, 12) if ended[k, n] or k in (11, t + steps - 1))
        assert last[t, n] == stop
        assert total[t, n] == pytest.approx(sum(discounts ** (k - t) * signals[k, n] for k in range(t, stop + 1)))
        assert carry[t, n] == pytest.approx(discounts ** (stop + 1 - t) * (not terminated[stop, n]))


def test_the_ring_buffer_keeps_the_latest_rows():
    buffer = RingBuffer(5, 1)
    for rows in np.arange(12).reshape(4, 3, 1):
        buffer.add(rows, None)
    assert sorted(buffer.rows[:, 0]) == [7, 8, 9, 10, 11]


def test_no_baseline_inherits_from_another_algorithm():
    assert all(set(kind.__mro__) & set(ALGORITHMS.values()) == {kind} for kind in BASELINES)


def outcome(env, config, risk, updates=100, decisions=10):
    algorithm, rollout = learn(env, config, risk, updates, decisions)
    episodes = rollout.collect(algorithm.policy(), 200).episodes
    return episodes["return"].mean(), episodes["cost"]


@pytest.mark.parametrize("kind", [TRPOLag, FOCOPS, CUP, P3O, CRPO], ids=lambda kind: kind.name)
def test_the_constrained_baselines_come_near_a_known_optimum(kind):
    config = kind([16], fisher_samples=256, solver_steps=5) if kind is TRPOLag else kind([16], lr=0.01)
    mean_return, cost = outcome(Temptation(128), config, Cost(3))
    assert cost.mean() < 3.3 and mean_return > 7.5


@pytest.mark.parametrize(("config", "risk"), [(PPO([16], lr=0.01), Cost(3)), (flipsafe.CPO([16]), NoRisk())])
def test_without_a_constraint_every_prize_is_taken(config, risk):
    assert outcome(Temptation(64), config, risk, 30)[0] == pytest.approx(20, rel=0.05)


def test_saute_keeps_every_episode_within_the_limit():
    mean_return, cost = outcome(Temptation(128), Saute([32], lr=0.01), Cost(3))
    assert (cost > 3).mean() < 0.02 and mean_return > 7


@pytest.mark.parametrize(("env", "limit", "least"), [(Temptation(32), 3, 7.5), (Dial(32), 0.49, -0.4)])
def test_sac_comes_near_a_known_optimum(env, limit, least):
    mean_return, cost = outcome(env, SACLag([32], lr=5e-3, minibatch=64, updates=0.02), Cost(limit))
    assert cost.mean() < 1.15 * limit and mean_return > least


def planning(out, **settings):
    return TrainConfig(EnvConfig("Planning2D-v0", num_envs=8), out=str(out), steps=768, rollout=32, **settings)


@pytest.mark.parametrize("kind", BASELINES, ids=lambda kind: kind.name)
def test_a_stopped_run_ends_as_an_unbroken_one_does_with_any_threads(kind, tmp_path):
    settings = {"algo": kind([8]), "risk": Chance(0.1, budget=1), "checkpoints": 0}
    fit(*prepare(planning(tmp_path / "whole", threads=2, **settings)))
    with pytest.raises(Interrupted):
        fit(*prepare(planning(tmp_path / "broken", threads=1, **settings)), stop=lambda: True)
    fit(*prepare(planning(tmp_path / "broken", threads=1, **settings)))
    whole, broken = (flipsafe.load(tmp_path / name).network.state_dict() for name in ("whole", "broken"))
    assert whole["head.weight"].any() and all(np.array_equal(whole[name], broken[name]) for name in whole)


@pytest.mark.parametrize("risk", [NoRisk(), Discounted(), Window(), Cost(limits={"hazards": 1})], ids=repr)
@pytest.mark.parametrize("kind", BASELINES, ids=lambda kind: kind.name)
def test_a_measure_is_trained_on_or_refused_at_once(kind, risk, tmp_path):
    config = replace(planning(tmp_path / "run", algo=kind([8]), risk=risk, checkpoints=0, threads=1), steps=256)
    if kind is Saute or (kind is SACLag and not isinstance(risk, Cost)):
        with pytest.raises(FlipsafeError, match=f"algo={kind.name}.*risk=cost"):
            prepare(config)
    else:
        fit(*prepare(config))
        assert all(map(math.isfinite, flipsafe.load(config.out).act([0] * 6)))


def test_sac_refuses_a_shield_of_finite_actions_before_it_writes_anything(tmp_path):
    with pytest.raises(FlipsafeError, match="algo=fixed"):
        fit(*prepare(planning(tmp_path / "run", algo=SACLag(), shield=flipsafe.BarrierConfig(grid=3))))
    assert not (tmp_path / "run").exists()
