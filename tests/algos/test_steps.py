"""CPO's and PCPO's closed forms against SciPy's general solver, with a Fisher matrix far from the identity."""

import numpy as np
import pytest
from scipy import optimize

from flipsafe.algos.common.steps import LocalModel, cpo_step, pcpo_step

RADIUS = 0.5


def problem(seed, reach):
    """`reach` is the gap as a share of what one step can close: above 1 nothing is feasible, below -1 all is."""
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(5, 5))
    fisher = root @ root.T + 0.3 * np.eye(5)
    g, b = rng.normal(size=(2, 5))
    natural_g, natural_b = np.linalg.solve(fisher, np.c_[g, b]).T
    return fisher, LocalModel(g, b, natural_g, natural_b, reach * np.sqrt(2 * RADIUS * b @ natural_b), RADIUS)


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
        expected = solve(m.b.dot, region) if reach > 1 else solve((-m.g).dot, region, lambda x, m=m: -m.c - m.b @ x)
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
    free = rule(m._replace(b=zero, natural_b=zero)).step
    assert free == pytest.approx(m.natural_g * np.sqrt(2 * RADIUS / (m.g @ m.natural_g)))
    for g, natural_g in [(zero, zero), (2 * m.b, 2 * m.natural_b)]:
        step = rule(m._replace(g=g, natural_g=natural_g)).step
        assert step == pytest.approx(-m.c * m.natural_b / (m.b @ m.natural_b))
