"""The algorithm that leaves a saved policy alone, while a shield is fitted around it."""

from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.constraint import RiskEstimate
from flipsafe.policies.neural import NeuralPolicy


class FixedPolicy(Algorithm):
    saved = ("estimate",)

    def __init__(self, problem: Problem, policy: NeuralPolicy) -> None:
        self.fixed, self.estimate = policy, RiskEstimate(problem)

    def policy(self) -> NeuralPolicy:
        return self.fixed

    def update(self, batch: Batch, progress: float) -> Metrics:
        self.estimate.update(batch)
        return self.estimate.metrics()
