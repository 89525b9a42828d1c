"""The flipping paper's risk levels and its linear program."""

import numpy as np
from scipy import optimize


def sample_levels(count: int, low: float, high: float, rng: np.random.Generator) -> list[float]:
    """One uniform draw from each of `count` equal parts of [low, high], so that few levels cover it."""
    levels = low + (high - low) * (np.arange(count) + rng.random(count)) / count
    return [min(max(float(f"{level:.4g}"), low), high) for level in levels]


def best_weights(returns: np.ndarray, excess: np.ndarray) -> np.ndarray | None:
    """Maximise v'returns subject to v'excess <= 0, sum(v) = 1, v >= 0. None if no v is feasible.

    The simplex method ends on a vertex, where at most two weights are not zero.
    """
    if excess.min() > 0:
        return None
    # The solver's tolerances are absolute, and risks can be tiny.
    solution = optimize.linprog(
        -(returns - returns.min()) / (np.ptp(returns) or 1),
        A_ub=[excess / (np.abs(excess).max() or 1)],
        b_ub=[0],
        A_eq=[np.ones(len(returns))],
        b_eq=[1],
        method="highs-ds",
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    weights = np.where(solution.x > 1e-12, solution.x, 0)
    return weights / weights.sum()
