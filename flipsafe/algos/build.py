"""From settings to an algorithm."""

from functools import partial

import numpy as np

from flipsafe.algos.batch import Algorithm, Problem
from flipsafe.algos.ppo_lag import PPOLagrangian
from flipsafe.algos.settings import CPO, PCPO, AlgoConfig, PPOLag
from flipsafe.algos.steps import cpo_step, pcpo_step
from flipsafe.algos.trust_region import TrustRegionUpdate


def build_algorithm(problem: Problem, config: AlgoConfig, rng: np.random.Generator) -> Algorithm:
    match config:
        case PPOLag():
            return PPOLagrangian(problem, config, rng)
        case CPO():
            return TrustRegionUpdate(problem, config, rng, cpo_step)
        case PCPO():
            return TrustRegionUpdate(problem, config, rng, partial(pcpo_step, projection=config.projection))
    raise TypeError(f"{type(config).__name__} is not an algorithm's settings")
