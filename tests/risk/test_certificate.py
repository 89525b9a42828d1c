"""The LP against enumeration, and the certificates on candidates whose true risks are known."""

from itertools import combinations

import numpy as np
import pytest
from policies import evaluation_of

from flipsafe.risk.certificate import certify_episode_coin, certify_step_coin
from flipsafe.risk.measures import Chance, Cost, Discounted, Window
from flipsafe.risk.mixing import best_weights, sample_levels

RETURNS = np.array([1.0, 1.5, 2.5, 9.0, 9.5])
STEPS = 20


@pytest.mark.parametrize("seed", range(60))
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


class World:
    """Five policies. Each has an accident with its own probability; the charge for one depends on the measure."""

    def __init__(self, risk, accidents, seed):
        self.risk, self.accidents, self.rng = risk, np.array(accidents), np.random.default_rng(seed)
        self.safe_states = np.array([100, 100, 80, 30, 20])

    def accident(self, weights):
        return sum(w * self.accidents[i] for i, w in weights.items())

    def true_risk(self, weights):
        if isinstance(self.risk, Window):
            return 10 * self.accident(weights) / sum(w * self.safe_states[i] for i, w in weights.items())
        return self.accident(weights) * {Chance: 1, Cost: 20 * np.exp(0.5), Discounted: 0.5}[type(self.risk)]

    def measure(self, weights, episodes):
        mean_return = sum(w * RETURNS[i] for i, w in weights.items())
        charges, exposure = 1.0 * (self.rng.random(episodes) < self.accident(weights)), None
        if isinstance(self.risk, Cost):
            charges *= 20 * self.rng.lognormal(0, 1, episodes)
        elif isinstance(self.risk, Discounted):
            charges *= self.rng.random(episodes)
        elif isinstance(self.risk, Window):
            (member,) = weights
            charges, exposure = 10 * charges, np.full(episodes, self.safe_states[member])
        return evaluation_of(self.risk, self.rng.normal(mean_return, 1, episodes), charges, exposure)

    def certify(self, method=certify_episode_coin, episodes=400, most=100_000):
        return method(self.risk, [self.measure({i: 1.0}, episodes) for i in range(5)], self.measure, most)


class StepWorld(World):
    """The coin is tossed at each of 20 steps, so the risk is concave in the weight."""

    def accident(self, weights):
        rates = 1 - (1 - self.accidents) ** (1 / STEPS)
        return 1 - (1 - sum(w * rates[i] for i, w in weights.items())) ** STEPS


SPREAD = [0.0, 0.08, 0.2, 0.5, 0.9]
CROWDED = [0.03, 0.095, 0.105, 0.11, 0.3]  # where the LP most easily picks a lucky estimate


@pytest.mark.parametrize(
    ("world", "method", "risk", "accidents"),
    [
        (World, certify_episode_coin, Chance(0.1), SPREAD),
        (World, certify_episode_coin, Chance(0.1), CROWDED),
        (World, certify_episode_coin, Cost(6), SPREAD),
        (World, certify_episode_coin, Discounted(0.1), SPREAD),
        (World, certify_episode_coin, Window(0.03), SPREAD),
        (StepWorld, certify_step_coin, Chance(0.15), SPREAD),
    ],
)
def test_certificates_hold_and_use_most_of_the_limit(world, method, risk, accidents):
    shares = []
    for seed in range(200):
        own = world(risk, accidents, seed)
        certificate = own.certify(method)
        assert len(certificate.weights) <= 2
        shares.append(own.true_risk(certificate.weights) / risk.limit if certificate.certified else np.nan)
    assert np.isnan(shares).mean() <= 0.02
    assert np.mean(np.array(shares) > 1) <= 0.05
    assert np.nanmean(shares) >= 0.8


def test_a_candidate_just_over_the_limit_is_seldom_certified():
    worlds = [World(Chance(0.1), [0.101] * 5, seed) for seed in range(200)]
    certificates = [world.certify(most=3000) for world in worlds]
    assert sum(c is not None for c in certificates) > 150
    assert np.mean([c is not None and c.certified for c in certificates]) <= 0.05


def test_nothing_feasible():
    assert World(Chance(0.01), [0.3] * 5, 0).certify() is None
    assert World(Chance(0.01), [0.3] * 5, 0).certify(certify_step_coin) is None


def test_too_few_episodes_are_named_and_that_many_do():
    short = World(Chance(0.001), SPREAD, 0).certify(most=500)
    assert not short.certified and short.bound > 0.001
    assert World(Chance(0.001), SPREAD, 1).certify(most=short.needed).certified


def test_a_limit_of_zero_is_never_certified():
    certificate = World(Chance(0), SPREAD, 0).certify()
    assert not certificate.certified and certificate.needed is None
