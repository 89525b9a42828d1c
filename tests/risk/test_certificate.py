"""The LP against enumeration, and a quick part of the benchmark of error rates."""

import runpy
from itertools import combinations, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from policies import evaluation_of
from scipy import stats

from flipsafe.risk.certificate import PLANNED, Certificate, certify_episode_coin, certify_step_coin, validate
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import Chance, Cost, Window
from flipsafe.risk.mixing import best_weights, safest_weights, sample_levels
from flipsafe.risk.results import Candidate, FlipResult, PolicyResult

rates = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "error_rates.py")))
COINS = ("episode", "step")


@pytest.mark.parametrize("seed", range(30))
def test_the_lp_equals_the_best_pair(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 9)
    # Rounded, so that ties are common.
    returns, excess = rng.normal(size=count).round(1), rng.normal(0.5, 1, count).round(1) * 10.0 ** rng.integers(-9, 4)
    values = [returns[i] for i in range(count) if excess[i] <= 0]
    for i, j in combinations(range(count), 2):
        if excess[i] * excess[j] < 0:
            share = excess[j] / (excess[j] - excess[i])
            values.append(share * returns[i] + (1 - share) * returns[j])
    weights = best_weights(returns, excess)
    if not values:
        assert weights is None
        return
    assert weights @ returns == pytest.approx(max(values))
    assert weights @ excess <= 1e-12 * np.abs(excess).max()
    assert np.count_nonzero(weights) <= 2


def test_levels_are_stratified_and_uniform():
    levels = np.array([sample_levels(4, 2, 10, np.random.default_rng(seed)) for seed in range(500)])
    assert (levels >= [2, 4, 6, 8]).all() and (levels <= [4, 6, 8, 10]).all()
    assert levels.std(0) == pytest.approx(2 / 12**0.5, rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_two_limits_against_a_grid(seed):
    rng = np.random.default_rng(seed)
    returns, excess = rng.normal(size=4), rng.normal(0.3, 1, (2, 4))
    grid = np.array([(*w, 20 - sum(w)) for w in product(range(21), repeat=3) if sum(w) <= 20]) / 20
    worst = (grid @ excess.T).max(1)
    assert (excess @ safest_weights(excess)).max() <= worst.min() + 1e-9
    weights = best_weights(returns, excess)
    if weights is None:
        assert worst.min() > 0
    else:
        assert (excess @ weights <= 1e-9).all() and np.count_nonzero(weights) <= 3
        assert weights @ returns >= (grid @ returns)[worst <= 0].max(initial=-9) - 1e-9


def allowed(trials):
    """The share of errors that a method which errs 2.5% of the time stays under, but for one time in a thousand."""
    return stats.binom.ppf(0.999, trials, 0.025) / trials


def test_intervals_cover_the_truth_also_when_no_event_is_seen():
    found = {(name, risk.name): rates.evaluations(world, risk, 40) for name, world, risk in rates.evaluation_cases()}
    assert not {case: shares for case, shares in found.items() if max(shares.values()) > allowed(40)}
    assert np.mean([list(shares.values()) for shares in found.values()], 0).max() <= 0.025


def test_certificates_hold_and_use_most_of_the_limit():
    for name, world, risk, coin in rates.flip_cases():
        shares = rates.flips(world, risk, coin, 20)
        assert max(shares["falsely"], shares["upper end"]) <= allowed(20), (name, risk, coin)
        if "just over" not in name:
            assert shares["certified"] >= 0.95 and shares["limit used"] >= 0.78, (name, risk, coin)


def flip(risk, policies, coin, most=20_000, seed=0):
    return rates.flip_once(rates.synthetic(risk, policies), risk, coin, np.random.default_rng(seed), most)


@pytest.mark.parametrize("coin", COINS)
def test_two_limits_mix_three_policies_and_no_interval_passes_a_limit(coin):
    risk = Cost(limits={"bumps": 0.4, "crashes": 0.1})
    for seed in range(8):
        result = flip(risk, [(0.002, 0.002), (0.3, 0), (0, 0.3), (0.01, 0.01)], coin, seed=seed)
        assert result.certified and result.validation.met and len(result.members) == 3
        assert all(finding.interval.high <= finding.risk.limit for finding in result.findings)


@pytest.mark.parametrize("coin", COINS)
def test_nothing_feasible(coin):
    assert flip(Chance(0.01), [(0.1, 0)] * 3, coin).outcome == "infeasible"
    # Each limit can be kept, but not both.
    assert flip(Cost(limits={"bumps": 0.1, "crashes": 0.1}), [(0.3, 0), (0, 0.3)], coin).outcome == "infeasible"


@pytest.mark.parametrize("coin", COINS)
@pytest.mark.parametrize("seed", range(3))
def test_too_few_episodes_are_named_and_that_many_do(coin, seed):
    policies = [(5e-5, 0), (0.1, 0)]
    short = flip(Chance(0.003), policies, coin, 500, seed).certificate
    assert not short.certified and short.bound > 0.003
    assert flip(Chance(0.003), policies, coin, short.needed, seed).certified


@pytest.mark.parametrize("coin", COINS)
def test_a_limit_of_zero_is_never_certified(coin):
    result = flip(Chance(0), [(0, 0), (0.1, 0)], coin, most=3)
    assert not result.certified and result.certificate.needed is None and "risk of 0" in result.verdict


def normal_world(risk, policies, seed=0):
    """Each policy is a return and a chance of damage. Returns vary by 2 from episode to episode, as on Point tasks."""
    rng = np.random.default_rng(seed)

    def measure(weights, episodes):
        returns, chances = np.array(policies)[rng.choice(list(weights), episodes, p=list(weights.values()))].T
        return evaluation_of(risk, rng.normal(returns, 2), rng.random(episodes) < chances)

    return [measure({i: 1.0}, 3000) for i in range(len(policies))], measure


@pytest.mark.parametrize("certify", [certify_episode_coin, certify_step_coin])
def test_a_very_risky_policy_is_not_added_for_a_gain_that_nobody_could_measure(certify):
    risk, safe, reckless, bolder = Chance(0.01), (24, 0.002), (27, 0.74), (25, 0.02)
    for seed in range(5):
        alone = certify(risk, *normal_world(risk, [safe, reckless], seed), 20_000)
        mixed = certify(risk, *normal_world(risk, [safe, reckless, bolder], seed), 20_000)
        assert alone.certified and alone.weights == {0: 1.0}
        assert mixed.certified and mixed.weights.keys() == {0, 2}


@pytest.mark.parametrize(("truth", "played"), [(0.003, [1]), (0.02, [1, 0])])
def test_the_fallback_plays_only_if_the_favourite_does_not_pass(truth, played):
    risk, asked = Chance(0.01), []

    def episodes(mean_return, chance, count):
        return evaluation_of(risk, np.full(count, mean_return), np.arange(count) < chance * count)

    def measure(weights, count):
        asked.extend(weights)
        return episodes(*((25.0, truth) if 1 in weights else (20.0, 0)), count)

    certificate = certify_episode_coin(risk, [episodes(20.0, 0, 1000), episodes(25.0, 0.005, 1000)], measure, 20_000)
    assert list(dict.fromkeys(asked)) == played and certificate.certified and certificate.weights.keys() == set(played)


def test_several_limits_share_the_error_probability():
    """The bound of a spotless policy is exact: 1 - error^(1 / episodes), with an m-th of the error for each limit."""
    for names in ("a", "ab", "abcd"):
        risk = Chance(limits=dict.fromkeys(names, 0.1))

        def measure(weights, episodes, singles=risk.constraints()):  # noqa: B008
            return Evaluation(dict.fromkeys(["return", *(s.column for s in singles)], np.zeros(episodes)), singles)

        certificate = certify_episode_coin(risk, [measure({}, 500)], measure, 500)
        assert certificate.bounds == pytest.approx([1 - (PLANNED * 0.025 / len(names)) ** (1 / 500)] * len(names))


@pytest.mark.parametrize("limits", [1, 2, 3, 5])
def test_m_limits_mix_at_most_m_plus_one_policies(limits):
    rng = np.random.default_rng(limits)
    found = [best_weights(x.sum(0) + rng.normal(0, 0.1, 40), x - 0.45) for x in rng.random((10, limits, 40))]
    assert max(map(np.count_nonzero, found)) == limits + 1


def test_one_limit_just_over_spoils_the_certificate_for_all():
    risk = Chance(limits={"bumps": 0.5, "crashes": 0.2})
    policies = [(0.01, 1 - (1 - 0.203) ** (1 / rates.STEPS))] * 2
    assert sum(flip(risk, policies, "episode", 2000, seed).certified for seed in range(20)) <= 1


def test_a_validation_over_the_limit_withdraws_the_certificate():
    risk, certificate = Chance(0.1), Certificate({0: 1.0}, True, [0.099], 1000)
    for every, outcome in ((11, "certified"), (9, "not shown")):

        def first(episodes, every=every):
            return evaluation_of(risk, np.ones(episodes), np.arange(episodes) % every == 1)

        seen = validate(risk, certificate, first, 200)
        validation = PolicyResult("", "", risk, seen, None)
        result = FlipResult("", risk, "episode", [Candidate("a", None, seen)], None, certificate, validation)
        assert result.outcome == outcome and (seen.interval(risk).high <= 0.1) == (outcome == "certified")


@pytest.mark.parametrize("coin", COINS)
def test_a_hundred_clean_episodes_certify_no_tiny_window(coin):
    risk = Window(5e-5, 30)

    def clean(weights, episodes):
        return evaluation_of(risk, np.ones(episodes), np.zeros(episodes), np.full(episodes, 1000))

    certify = certify_episode_coin if coin == "episode" else certify_step_coin
    assert not certify(risk, [clean({}, 100)], clean, 100).certified
