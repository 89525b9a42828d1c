"""The flipping paper's risk levels and its linear program."""

import numpy as np
from scipy import optimize


def sample_levels(count: int, low: float, high: float, rng: np.random.Generator) -> list[float]:
    """One uniform draw from each of `count` equal parts of [low, high], so that few levels cover it."""
    levels = low + (high - low) * (np.arange(count) + rng.random(count)) / count
    return [min(max(float(f"{level:.4g}"), low), high) for level in levels]


def best_weights(returns: np.ndarray, excess: np.ndarray) -> np.ndarray | None:
    """Maximise v'returns subject to excess v <= 0, sum(v) = 1, v >= 0. None if no v is feasible.

    `excess` has a row for each of m limits. The simplex method ends on a vertex, where at most m + 1 weights are not 0.
    """
    excess = np.atleast_2d(excess)
    if (excess.min(1) > 0).any():
        return None
    # The solver's tolerances are absolute, and risks can be tiny.
    largest = np.abs(excess).max(1, keepdims=True)
    gains = (returns - returns.min()) / (np.ptp(returns) or 1)
    return _solve(-gains, excess / np.where(largest > 0, largest, 1), len(returns))


def safest_weights(excess: np.ndarray) -> np.ndarray:
    """The weights under which the largest row of `excess` is least."""
    rows, count = excess.shape
    if rows == 1:
        return np.eye(count)[excess.argmin()]
    scaled = (excess - excess.min()) / (np.ptp(excess) or 1)
    weights = _solve(np.eye(count + 1)[-1], np.c_[scaled, -np.ones(rows)], count)
    assert weights is not None
    return weights


def _solve(objective: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray | None:
    """Minimise over x >= 0 with rows x <= 0, where the first `count` variables are the weights."""
    solution = optimize.linprog(
        objective,
        A_ub=rows,
        b_ub=np.zeros(len(rows)),
        A_eq=[np.arange(len(objective)) < count],
        b_eq=[1],
        method="highs-ds",
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not solution.success:
        return None
    weights = np.where(solution.x > 1e-12, solution.x, 0)[:count]
    return weights / weights.sum()
