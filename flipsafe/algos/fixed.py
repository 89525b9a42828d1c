"""The algorithm that leaves a saved policy alone, while a shield is fitted around it."""

from dataclasses import dataclass, field

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.config import AlgoConfig
from flipsafe.algos.common.constraint import RiskMonitor
from flipsafe.policies.neural import NeuralPolicy


@dataclass
class Fixed(AlgoConfig):
    name: str = field(init=False, default="fixed")

    def build(self, problem: Problem, rng: np.random.Generator) -> Algorithm:
        return FixedPolicy(problem)


class FixedPolicy(Algorithm):
    saved = ("monitor",)

    def __init__(self, problem: Problem) -> None:
        assert problem.init is not None
        self.fixed, self.monitor = problem.init, RiskMonitor(problem)

    def policy(self) -> NeuralPolicy:
        return self.fixed

    def update(self, batch: Batch, progress: float) -> Metrics:
        return self.monitor.update(batch)
