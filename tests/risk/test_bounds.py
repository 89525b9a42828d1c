import numpy as np
import pytest
from policies import evaluation_of
from scipy import stats

from flipsafe.risk import bounds
from flipsafe.risk.measures import Chance, Cost


@pytest.mark.parametrize(("count", "total"), [(0, 50), (1, 50), (17, 200), (50, 50), (3, 100_000)])
def test_clopper_pearson_equals_scipy(count, total):
    expected = stats.binomtest(count, total).proportion_ci(0.95, "exact")
    assert bounds.clopper_pearson(count, total, 0.025)[1:] == pytest.approx(tuple(expected), rel=1e-6)


def test_student_equals_scipy():
    values = np.random.default_rng(0).normal(size=12)
    assert bounds.student(values, 0.025)[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


@pytest.mark.parametrize("count", [0, 3, 60, 390])
def test_upper_mean_of_zeros_and_ones_is_clopper_pearson(count):
    values = (np.arange(400) < count) * 1.0
    assert bounds.upper_mean(values, 1, 0.025) == pytest.approx(
        bounds.clopper_pearson(count, 400, 0.025).high, rel=2e-3
    )


def test_upper_mean_is_the_dirichlet_quantile():
    rng = np.random.default_rng(1)
    values = rng.pareto(2, 80) * (rng.random(80) < 0.4)
    points = np.r_[values, 2 * values.max()]
    expected = np.quantile(rng.dirichlet(np.ones(81), 100_000) @ points, 0.975)
    assert bounds.upper_mean(values, points[-1], 0.025) == pytest.approx(expected, rel=0.02)


def test_copies_equal_repeated_values():
    values = np.random.default_rng(2).exponential(size=20)
    assert bounds.upper_mean(values, 9, 0.05, copies=3) == pytest.approx(bounds.upper_mean(np.tile(values, 3), 9, 0.05))


def test_a_heavy_tail_is_covered_where_student_fails():
    rng = np.random.default_rng(3)
    samples = rng.lognormal(3, 1, (1500, 200)) * (rng.random((1500, 200)) < 0.1)
    mean = 0.1 * np.exp(3.5)
    assert np.mean([bounds.skewed_mean(x, 0.025).high < mean for x in samples]) < 0.025
    assert np.mean([bounds.skewed_mean(x, 0.025).low > mean for x in samples]) < 0.035
    assert np.mean([bounds.student(x, 0.025).high < mean for x in samples]) > 0.07


def test_a_ratio_is_covered_although_windows_cluster_in_episodes():
    rng = np.random.default_rng(4)
    intervals = []
    for _ in range(400):
        exposure = rng.integers(50, 500, 150)
        charges = rng.binomial(exposure, rng.beta(0.3, 5.7, 150))
        intervals.append(bounds.ratio_of_means(charges * 1.0, exposure * 1.0, 0.025))
    _, low, high = np.transpose(intervals)
    assert np.mean((low > 0.05) | (high < 0.05)) <= 0.05
    assert np.mean(high - low) < 0.05


def test_no_damage_seen_is_no_proof_of_none():
    assert bounds.skewed_mean(np.zeros(100), 0.025).high > 0
    assert bounds.ratio_of_means(np.zeros(100), np.full(100, 40.0), 0.025).high > 0
    assert evaluation_of(Chance(0), np.ones(100), np.zeros(100)).verdict(Chance(0)) == "not shown"


@pytest.mark.parametrize(
    ("limit", "episodes", "verdict"),
    [(30, 400, "met"), (20.1, 400, "not shown"), (10, 400, "broken"), (500, 4, "not shown")],
)
def test_verdict(limit, episodes, verdict):
    costs = np.tile([0, 40], episodes // 2)
    assert evaluation_of(Cost(limit), costs, costs).verdict(Cost(limit)) == verdict
