"""Deep assured Q-learning (after Castellano et al. 2021): Q-learning among the actions that a barrier allows."""

from dataclasses import dataclass, field

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Problem
from flipsafe.algos.common.config import NetworkConfig


@dataclass
class Assured(NetworkConfig):
    """The `shield` group holds the settings of its barrier."""

    name: str = field(init=False, default="assured")
    trace: float = 0.95
    lr: float = 1e-3
    passes: int = 2
    temperature: float = 0.15  # of the softmax over Q, in standard deviations of the targets
    final_temperature: float = 0.01

    needs_shield = True

    def build(self, problem: Problem, rng: np.random.Generator) -> Algorithm:
        from flipsafe.algos.common.q_learning import QLearner

        return QLearner(problem, self, rng)

    def check(self) -> None:
        super().check()
        self.require("lr passes temperature final_temperature", 0, above=True)
