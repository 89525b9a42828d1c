import math
from dataclasses import replace

import numpy as np
import pytest
from policies import evaluation_of
from scipy import stats

from flipsafe.risk import bounds
from flipsafe.risk.bounds import Sample
from flipsafe.risk.measures import Chance, Cost, Discounted, Extent, Window
from flipsafe.risk.results import PolicyResult
from flipsafe.risk.stopping import Budget, until_decided
from flipsafe.runner.evaluator import BUDGETS


@pytest.mark.parametrize(("count", "total"), [(0, 50), (1, 50), (17, 200), (50, 50), (3, 100_000)])
def test_clopper_pearson_equals_scipy(count, total):
    expected = stats.binomtest(count, total).proportion_ci(0.95, "exact")
    assert bounds.clopper_pearson(count, total, 0.025)[1:] == pytest.approx(tuple(expected), rel=1e-6)


def test_student_equals_scipy():
    values = np.random.default_rng(0).normal(size=12)
    assert bounds.student(values, 0.025)[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_the_upper_bound_is_where_a_bettor_has_won_the_inverse_of_alpha():
    costs = np.random.default_rng(1).exponential(20, 300)
    high = bounds.upper_mean(Sample.of(costs), 1000, 0.025)
    wealth = bounds.SHARES.copy()
    for cost in costs:
        wealth *= 1 + bounds.STAKES * (high - cost) / (1000 - high)
    assert bounds.SHARES.sum() == pytest.approx(1) and wealth.sum() == pytest.approx(40, rel=1e-5)


@pytest.mark.parametrize("p", [0.01, 0.3])
def test_the_chance_of_ever_missing_is_within_alpha_exactly(p):
    """Follows the law of the count of events, and takes out the paths on which the bound has fallen below p."""
    alive = np.ones(1)
    for n in range(1, 601):
        alive = np.convolve(alive, [1 - p, p])
        for count in np.flatnonzero(alive):
            sample = Sample(np.array([0.0, 1.0]), np.ones(2), np.array([n - count, count], float))
            if bounds.upper_mean(sample if count else Sample.of(np.zeros(n)), 1, 0.025) >= p:
                break
            alive[count] = 0
    assert 0.005 < 1 - alive.sum() <= 0.025


@pytest.mark.parametrize("risk", [Cost(), Discounted(), Window()])
@pytest.mark.parametrize("seed", range(5))
def test_more_damage_never_lowers_a_bound(risk, seed):
    rng = np.random.default_rng(seed)
    charges = rng.exponential(5, 1000) * (rng.random(1000) < 0.01 * seed)
    before = evaluation_of(risk, charges, charges, np.full(1000, 1000)).interval(risk)
    charges[0] += 0.995**900
    after = evaluation_of(risk, charges, charges, np.full(1000, 1000)).interval(risk)
    assert after.high > before.high > 0 and after.low >= before.low


def test_resizing_equals_repeating():
    values = np.random.default_rng(2).exponential(size=20)
    repeated = bounds.upper_mean(Sample.of(np.tile(values, 3)), 9, 0.05)
    assert bounds.upper_mean(Sample.of(values).resized(60), 9, 0.05) == pytest.approx(repeated)


def test_episodes_at_either_end_of_their_range():
    assert evaluation_of(Cost(), [0], [1000]).interval(Cost()).high == 1000
    assert evaluation_of(Cost(0), [0, 0], [0, 0], extent=Extent(5, 0)).verdict(Cost(0)) == "met"
    assert evaluation_of(Window(), [0] * 9, [1] * 9, [1] * 9).interval(Window()).high == 1


@pytest.mark.parametrize(
    ("limit", "episodes", "cap", "verdict"),
    [
        (30, 400, 40, "met"),
        (20.1, 400, 40, "not shown"),
        (10, 400, 40, "broken"),
        (500, 4, 1000, "not shown"),
        (500, 400, math.inf, "unproved"),
        (10, 400, math.inf, "broken"),
    ],
)
def test_verdict(limit, episodes, cap, verdict):
    costs = np.tile([0, 40], episodes // 2)
    assert evaluation_of(Cost(limit), costs, costs, extent=Extent(cost=cap)).verdict(Cost(limit)) == verdict


def test_episodes_that_are_not_independent_prove_nothing():
    clean = evaluation_of(Chance(0.1), np.ones(1000), np.zeros(1000))
    result = PolicyResult("", "", Chance(0.1), replace(clean, dependence="The copies are alike."), None)
    assert clean.verdict(Chance(0.1)) == "met" and "met" not in result.verdict and "are alike" in result.verdict
    assert result.summary()["violation"] == {"mean": 0, "low": None, "high": None}


def test_a_figure_next_to_the_limit_does_not_look_equal_to_it():
    costs = np.full(10, 25.004)
    assert "is 25.004 " in PolicyResult("", "", Cost(), evaluation_of(Cost(), costs, costs), None).verdict


def test_the_objective_ranks_a_policy_over_its_limit_last():
    def objective(returns, cost):
        return PolicyResult("", "", Cost(), evaluation_of(Cost(), [returns], [cost]), None).objective

    assert objective(30, 25) == 30 and objective(1, 0) > objective(90, 26) > objective(90, 50)


def decided(risk, draw, budget=BUDGETS["native"], seed=0):
    charges = draw(np.random.default_rng(seed))
    return until_decided(lambda n: evaluation_of(risk, charges[:n], charges[:n]), risk, budget, 1000)


@pytest.mark.parametrize(
    ("risk", "draw"),
    [
        (Cost(25), lambda rng: rng.gamma(0.7, 30, 20_000).round()),  # mean 21, standard deviation 25
        (Chance(0.01), lambda rng: rng.random(20_000) < 0.005),
    ],
)
def test_typical_runs_end_decided_and_soon(risk, draw):
    runs = [decided(risk, draw, seed=seed) for seed in range(40)]
    assert all(run.verdict(risk) == "met" for run in runs) and np.mean([len(run) for run in runs]) < 6000


@pytest.mark.parametrize("limit", [1e-4, 1e-5])
def test_small_limits_can_be_proved_within_the_default_budget(limit):
    run = decided(Chance(limit), lambda rng: rng.random(int(25 / limit)) < limit / 10)
    assert run.verdict(Chance(limit)) == "met"


@pytest.mark.parametrize(("limit", "episodes"), [(0, 1000), (1e-9, 1000), (0.5, 7000)])
def test_play_stops_at_the_budget_or_at_once_if_nothing_could_be_proved(limit, episodes):
    run = decided(Chance(limit), lambda rng: np.arange(20_000) % 2 * (limit == 0.5), Budget(1e6, 7e6, 1e9))
    assert len(run) == episodes and run.verdict(Chance(limit)) == "not shown"


@pytest.mark.parametrize("truth", [0.0, 0.02, 0.1])
def test_the_advised_number_of_episodes_settles_it(truth):
    risk, rng, settled = Chance(0.05), np.random.default_rng(0), []
    for _ in range(60):
        charges = rng.random(60) < truth
        if needed := PolicyResult("", "", risk, evaluation_of(risk, charges, charges), None).episodes_needed:
            charges = rng.random(needed) < truth
            settled.append(evaluation_of(risk, charges, charges).verdict(risk) != "not shown")
    assert len(settled) > 30 and np.mean(settled) >= 0.85
