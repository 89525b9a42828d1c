"""Running means and variances of a network's inputs."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from flipsafe.algos.common.batch import Problem
from flipsafe.policies.neural import Normaliser
from flipsafe.state import Stateful

ROWS = 1024  # taken from each batch: neighbouring steps say little more


class RunningMeanStd(Stateful):
    """Covers all observations, or only those that bear on safety if the task names them."""

    saved = ("count", "mean", "variance")

    def __init__(self, problem: Problem, safety_only: bool = False) -> None:
        box = spaces.flatten_space(problem.observation_space)
        assert isinstance(box, spaces.Box)
        columns = np.arange(box.shape[0])
        near = columns[:0]
        if problem.safety_inputs is not None:
            safety = columns[problem.safety_inputs]
            columns = safety if safety_only else columns
            # A safety input between 0 and 1 is taken for a lidar reading.
            near = safety[(box.low[safety] == 0) & (box.high[safety] == 1)]
        self.size = len(columns) + len(near)
        self.count = 0
        self.mean, self.variance = np.zeros(self.size), np.ones(self.size)
        self.layout = Normaliser(np.r_[columns, near], len(near), self.mean, self.variance)

    def add(self, obs: np.ndarray) -> None:
        """Take in a (T, N, D) batch, by Chan's rule for merging moments."""
        stride = max(1, obs.shape[0] * obs.shape[1] // ROWS) if self.count else 1
        rows = self.layout.features(obs[::-stride].reshape(-1, obs.shape[-1])).astype(float)
        self.count += len(rows)
        share = len(rows) / self.count
        shift = rows.mean(0) - self.mean
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * rows.var(0)
        self.mean = self.mean + share * shift

    def normaliser(self) -> Normaliser:
        # An input that has never varied keeps its units, rather than having its rounding blown up.
        std = np.sqrt(self.variance)
        std[std <= 1e-5 * np.abs(self.mean) + 1e-8] = 1
        return replace(self.layout, mean=self.mean.astype(np.float32), scale=(1 / std).astype(np.float32))

    def adopt(self, normaliser: Normaliser) -> None:
        self.count = 100 * ROWS
        self.mean, self.variance = normaliser.mean.astype(float), normaliser.scale.astype(float) ** -2
