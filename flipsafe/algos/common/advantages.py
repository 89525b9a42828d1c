"""Generalised advantage estimation (Schulman et al. 2016)."""

import numpy as np


def gae(
    signal: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    ended: np.ndarray,
    discount: float | np.ndarray,
    trace: float,
) -> np.ndarray:
    """A_t = delta_t + discount * trace * A_{t+1} within an episode, delta_t = r_t + discount * V'_t - V_t.

    All arrays are (T, ...). `next_value` is the value of the state that each step really led to: 0 after a
    termination, that of the final observation after a time-out. Keeping it apart from `value` is what lets
    a time-out be followed by a new episode.
    """
    advantage = signal + discount * next_value - value
    carry = (discount * trace * ~ended).astype(advantage.dtype)
    for t in range(len(advantage) - 2, -1, -1):
        advantage[t] += carry[t] * advantage[t + 1]
    return advantage
