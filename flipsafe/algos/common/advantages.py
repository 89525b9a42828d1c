"""Generalised advantage estimation (Schulman et al. 2016)."""

from flipsafe.policies.arrays import Array, astype


def gae(signal: Array, value: Array, next_value: Array, ended: Array, discount: float | Array, trace: float) -> Array:
    """A_t = delta_t + discount * trace * A_{t+1} within an episode, delta_t = r_t + discount * V'_t - V_t.

    All arrays are (T, ...). `next_value` is the value of the state that each step really led to: 0 after a
    termination, that of the final observation after a time-out. Keeping it apart from `value` is what lets
    a time-out be followed by a new episode.
    """
    advantage = signal + discount * next_value - value
    carry = astype(discount * trace * ~ended, advantage.dtype)
    for t in range(len(advantage) - 2, -1, -1):
        advantage[t] += carry[t] * advantage[t + 1]
    return advantage
