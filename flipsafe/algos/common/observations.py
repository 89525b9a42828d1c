"""Which observations a network sees, and the statistics that standardise them."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from flipsafe.algos.common.batch import Problem
from flipsafe.models.config import CNN
from flipsafe.models.normalizer import RunningMeanStd, steady_std
from flipsafe.policies.neural import Normaliser

ROWS = 1024  # taken from each batch: neighbouring steps say little more


class ObservationStatistics(RunningMeanStd):
    """Covers all observations, or only those that bear on safety if the task names them."""

    def __init__(self, problem: Problem, safety_only: bool = False) -> None:
        box = spaces.flatten_space(problem.observation_space)
        assert isinstance(box, spaces.Box)
        columns = np.arange(box.shape[0])
        lidars = columns[:0]
        # A convolution needs every pixel on one scale.
        self.pooled = isinstance(problem.model, CNN) or len(problem.observation_space.shape or ()) == 3
        if problem.safety_inputs is not None and not self.pooled:
            safety = columns[problem.safety_inputs]
            columns = safety if safety_only else columns
            # A safety input between 0 and 1 is taken for a lidar reading.
            lidars = safety[(box.low[safety] == 0) & (box.high[safety] == 1)]
        super().__init__(len(columns) + len(lidars))
        self.thinned = problem.device != "cpu"  # a GPU's run has more environments than ROWS
        self.layout = Normaliser(np.r_[columns, lidars], len(lidars), self.mean, self.variance)

    def add(self, obs: np.ndarray) -> None:
        """Take in a (T, N, D) batch."""
        stride = max(1, obs.shape[0] * obs.shape[1] // ROWS) if self.count else 1
        apart = max(1, obs.shape[1] // ROWS) if self.thinned else 1
        self.update(self.layout.features(obs[::-stride, ::apart].reshape(-1, obs.shape[-1])))

    def normaliser(self) -> Normaliser:
        mean, variance = self.mean, self.variance
        if self.pooled:
            mean, variance = np.full_like(mean, mean.mean()), np.full_like(mean, variance.mean() + mean.var())
        scale = 1 / steady_std(mean, variance)
        return replace(self.layout, mean=mean.astype(np.float32), scale=scale.astype(np.float32))

    def adopt(self, normaliser: Normaliser) -> None:
        self.count = 100 * ROWS
        self.mean, self.variance = normaliser.mean.astype(float), normaliser.scale.astype(float) ** -2
