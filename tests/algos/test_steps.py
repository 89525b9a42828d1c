"""CPO's and PCPO's steps against SciPy's general solver, with a Fisher matrix far from the identity."""

import numpy as np
import pytest
from scipy import optimize

from flipsafe.algos.common.steps import LocalModel, cpo_step, pcpo_step

RADIUS = 0.5


def problem(seed, reach, count=1):
    """`reach` is the gap as a share of what one step can close: above 1 nothing is feasible, below -1 all is."""
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(5, 5))
    fisher = root @ root.T + 0.3 * np.eye(5)
    plain = rng.normal(size=(1 + count, 5))
    natural = np.linalg.solve(fisher, plain.T).T
    gaps = reach * np.sqrt(2 * RADIUS * (plain * natural).sum(1)[1:])
    return fisher, LocalModel(plain[0], plain[1:], natural[0], natural[1:], gaps, RADIUS)


def solve(objective, *constraints):
    limits = [{"type": "ineq", "fun": constraint} for constraint in constraints]
    return optimize.minimize(objective, np.zeros(5), method="SLSQP", constraints=limits, tol=1e-13).x


REACHES = [-1.5, -0.6, -0.1, 0, 0.1, 0.6, 0.95, 1.5]


@pytest.mark.parametrize("reach", REACHES)
def test_cpo(reach):
    cases = set()
    for seed in range(25):
        fisher, m = problem(seed, reach)
        region = lambda x: RADIUS - x @ fisher @ x / 2  # noqa: B023, E731
        expected = solve(m.b[0].dot, region) if reach > 1 else solve((-m.g).dot, region, lambda x, m=m: -m.c - m.b @ x)
        proposal = cpo_step(m)
        assert proposal.step == pytest.approx(expected, abs=1e-4)
        cases.add(proposal.case)
    assert cases == {-1.5: {1}, 0.95: {3}, 1.5: {2}}.get(reach, {1, 3})


@pytest.mark.parametrize("projection", ["kl", "l2"])
@pytest.mark.parametrize("reach", REACHES)
def test_pcpo(reach, projection):
    def check(fisher, m):
        metric = fisher if projection == "kl" else np.eye(5)
        middle = solve((-m.g).dot, lambda x: RADIUS - x @ fisher @ x / 2)
        expected = solve(lambda x: (x - middle) @ metric @ (x - middle), lambda x: -m.c - m.b @ x)
        assert pcpo_step(m, projection).step == pytest.approx(expected, abs=1e-4)

    for seed in range(15):
        check(*problem(seed, reach))


@pytest.mark.parametrize("rule", [cpo_step, pcpo_step])
def test_degenerate_gradients(rule):
    _, m = problem(0, 0.5)
    zero = np.zeros(5)
    free = rule(m._replace(b=zero[None], natural_b=zero[None])).step
    assert free == pytest.approx(m.natural_g * np.sqrt(2 * RADIUS / (m.g @ m.natural_g)))
    for g, natural_g in [(zero, zero), (2 * m.b[0], 2 * m.natural_b[0])]:
        step = rule(m._replace(g=g, natural_g=natural_g)).step
        assert step == pytest.approx(-m.c * m.natural_b[0] / (m.b[0] @ m.natural_b[0]))


@pytest.mark.parametrize("count", [2, 3, 4])
def test_several_constraints(count):
    def check(fisher, m):
        region, limits = (lambda x: RADIUS - x @ fisher @ x / 2), (lambda x: -m.c - m.b @ x)
        nearest = solve(lambda x: x @ fisher @ x, limits)
        expected = nearest * np.sqrt(2 * RADIUS / max(nearest @ fisher @ nearest, 1e-30))
        if region(nearest) > 0:
            expected = solve((-m.g).dot, region, limits)
        assert cpo_step(m).step == pytest.approx(expected, abs=1e-4)
        middle = solve((-m.g).dot, region)
        for projection, metric in (("kl", fisher), ("l2", np.eye(5))):
            expected = solve(lambda x, metric=metric: (x - middle) @ metric @ (x - middle), limits)
            assert pcpo_step(m, projection).step == pytest.approx(expected, abs=1e-4)
        return cpo_step(m).case

    reaches = np.random.default_rng(count).uniform(-1.2, 1, (40, count))
    assert {check(*problem(seed, reach, count)) for seed, reach in enumerate(reaches)} == {1, 2, 3}


@pytest.mark.parametrize("rule", [cpo_step, pcpo_step])
def test_a_repeated_constraint_counts_once_and_none_is_the_natural_gradient(rule):
    _, m = problem(0, 0.5)
    twice = m._replace(b=m.b[[0, 0]], natural_b=m.natural_b[[0, 0]], c=m.c[[0, 0]])
    assert rule(twice).step == pytest.approx(rule(m).step, abs=1e-6)
    free = rule(m._replace(b=m.b[:0], natural_b=m.b[:0], c=m.c[:0])).step
    assert free == pytest.approx(m.natural_g * np.sqrt(2 * RADIUS / (m.g @ m.natural_g)))
