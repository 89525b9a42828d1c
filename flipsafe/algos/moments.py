"""Running means and variances of the observations."""

import numpy as np

from flipsafe.algos.neural import Normaliser
from flipsafe.state import Stateful

ROWS = 2048  # taken from each batch: neighbouring steps say little more


class Moments(Stateful):
    saved = ("count", "mean", "variance")

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean, self.variance = np.zeros(size), np.ones(size)

    def add(self, obs: np.ndarray) -> None:
        """Take in a (T, N, D) batch, by Chan's rule for merging moments."""
        stride = max(1, obs.shape[0] * obs.shape[1] // ROWS)
        rows = obs[::-stride].reshape(-1, obs.shape[-1]).astype(float)
        self.count += len(rows)
        share = len(rows) / self.count
        shift = rows.mean(0) - self.mean
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * rows.var(0)
        self.mean = self.mean + share * shift

    def normaliser(self) -> Normaliser:
        # An observation that has never varied keeps its units, rather than having its rounding blown up.
        std = np.sqrt(self.variance)
        std[std <= 1e-5 * np.abs(self.mean) + 1e-12] = 1
        return Normaliser(self.mean.astype(np.float32), (1 / std).astype(np.float32))

    def adopt(self, normaliser: Normaliser) -> None:
        self.count = 100 * ROWS
        self.mean, self.variance = normaliser.mean.astype(float), normaliser.scale.astype(float) ** -2
