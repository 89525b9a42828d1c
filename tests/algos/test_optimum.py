"""Each algorithm reaches the known constrained optimum of a small task, under each risk measure."""

import numpy as np
import pytest
from scipy import stats
from toy_tasks import Dial, Temptation, Treadmill
from training import learn

from flipsafe.algos import CPO, PCPO, PPOLag
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import Chance, Cost, Discounted, Window

SMALL = {"hidden": [16], "margin": 0.0}
TRUST = SMALL | {"solver_steps": 5, "fisher_samples": 256}
ALGORITHMS = {"ppo_lag": PPOLag(lr=0.01, integral_gain=10, **SMALL), "cpo": CPO(**TRUST), "pcpo": PCPO(**TRUST)}


def outcome(env, config, risk, updates=120, decisions=10):
    algorithm, rollout = learn(env, config, risk, updates, decisions)
    evaluation = Evaluation(rollout.collect(algorithm.policy(), 400).episodes, [risk])
    return evaluation.returns.mean, evaluation.mean(risk)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_continuous_actions(name):
    mean_return, cost = outcome(Dial(256), ALGORITHMS[name], Cost(0.49), decisions=4)
    assert cost == pytest.approx(0.49, rel=0.08)
    assert mean_return == pytest.approx(-0.3, abs=0.05)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_discrete_actions(name):
    mean_return, cost = outcome(Temptation(128), ALGORITHMS[name], Cost(3))
    assert cost == pytest.approx(3, rel=0.08)
    assert mean_return == pytest.approx(9, rel=0.1)


def test_the_l2_projection_lands_on_the_limit():
    # It rests where H^-1 g is parallel to b, which is not the optimum and depends on the first weights.
    assert outcome(Temptation(128), PCPO(projection="l2", **TRUST), Cost(3))[1] == pytest.approx(3, rel=0.08)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_discounted(name):
    # Without a clock, the best policy takes the same share of the large prizes at every step.
    mean_return, risk = outcome(Temptation(128), ALGORITHMS[name], Discounted(2, discount=0.9))
    assert risk == pytest.approx(2, rel=0.08)
    assert mean_return == pytest.approx(30 * 2 / sum(0.9**i for i in range(1, 11)), rel=0.1)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_window(name):
    # With a horizon of 1 the risk is the rate at which safe states take a prize. It does not change later steps.
    mean_return, risk = outcome(Temptation(128), ALGORITHMS[name], Window(0.3, horizon=1))
    assert risk == pytest.approx(0.3, rel=0.08)
    assert mean_return == pytest.approx(9, rel=0.1)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_chance_needs_and_uses_the_budget_left(name):
    risk = Chance(0.05, budget=3)
    mean_return, violation = outcome(Temptation(384), ALGORITHMS[name], risk, updates=250)
    # A policy blind to its budget takes each large prize with one probability.
    rates = np.linspace(0, 0.5, 501)
    blind = 30 * rates[stats.binom.sf(3, 10, rates) <= 0.05].max()
    # One that sees it can take the first three large prizes for nothing.
    free = 3 * np.minimum(np.arange(11), 3) @ stats.binom.pmf(np.arange(11), 10, 0.5)
    assert violation < 0.065
    assert mean_return > 0.9 * free > 1.5 * blind


def test_a_charged_fall_is_no_escape_from_cost():
    lengths = [
        outcome(Treadmill(64), PPOLag(cost_discount=0.5, charge_falls=charged, **SMALL), Cost(5))[0]
        for charged in (False, True)
    ]
    assert lengths[0] < 6 and lengths[1] > 10
