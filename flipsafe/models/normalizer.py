"""The running statistics by which a network's inputs are standardised."""

import numpy as np

from flipsafe.state import Stateful


class RunningMeanStd(Stateful):
    saved = ("count", "mean", "variance")

    def __init__(self, size: int) -> None:
        self.size, self.count = size, 0
        self.mean, self.variance = np.zeros(size), np.ones(size)

    def update(self, rows: np.ndarray) -> None:
        """Take in (B, size) rows, by Chan's rule for merging moments."""
        rows = rows.astype(float)
        self.count += len(rows)
        share = len(rows) / self.count
        shift = rows.mean(0) - self.mean
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * rows.var(0)
        self.mean = self.mean + share * shift


def steady_std(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """An input that has never varied keeps its units, rather than having its rounding blown up."""
    std = np.sqrt(variance)
    return np.where(std <= 1e-5 * np.abs(mean) + 1e-8, 1, std)
