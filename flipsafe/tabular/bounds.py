"""How many samples are enough. They take plain numbers, since a learner does not have the model."""

import math

import numpy as np
from scipy.special import digamma

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import whole
from flipsafe.tabular.mdp import MDP


def smallest_probability(mdp: MDP) -> float:
    """mu: the least positive p(s', d | s, a)."""
    outcome = (mdp.pair * (mdp.states + 1) + mdp.target) * 2 + mdp.damage
    return float(np.bincount(np.unique(outcome, return_inverse=True)[1], mdp.probability).min().clip(max=1))


def barrier_samples(states: int, actions: int, mu: float, lag: int, delta: float | None = None) -> int:
    """Samples after which `learn_barrier` has B*: on average, or with probability 1 - `delta`.

    (L + 1) n H(n) / mu for n = S A pairs, times 1 + log(1 / delta). The published bound has log(n) for the
    harmonic number H(n), which would give 0 for one pair.
    """
    pairs = whole("states", states, 1) * whole("actions", actions, 1)
    harmonic = digamma(pairs + 1) + np.euler_gamma
    mean = (whole("lag", lag) + 1) * pairs * harmonic / _positive("mu", mu)
    return math.ceil(mean if delta is None else mean * (1 - math.log(_positive("delta", delta))))


def kernel_samples(states: int, actions: int, mu: float, delta: float) -> int:
    """Samples of each pair after which `build_kernel` has seen every outcome, with probability 1 - `delta`.

    log(2 S^2 A / delta) / mu. If episodes end without a terminal state, count the end among the `states`.
    """
    outcomes = 2 * whole("states", states, 1) ** 2 * whole("actions", actions, 1)
    return math.ceil(math.log(outcomes / _positive("delta", delta)) / _positive("mu", mu))


def _positive(name: str, value: float) -> float:
    if not 0 < value <= 1:
        raise FlipsafeError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return value
