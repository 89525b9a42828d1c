"""What a barrier learns towards, as pure functions."""

import numpy as np
import torch
from torch import Tensor

from flipsafe.barrier.config import MOST_UNITS

NEAR = 0.5  # the damage of a decision that came within the margin: more than a budget of 0, and no whole unit
ESCAPE = 0.93  # the discount, per decision, of the time spent in damage
CALMEST = 0.05  # the share of states that sets the level of `slipping`
ROUNDING = 1e-4  # of a unit


def barrier_targets(safest_next: Tensor, damage: Tensor, carry: Tensor) -> Tensor:
    """y(k) = 1 if damage > k, else carry * b'(s', k - damage), for each budget k.

    `safest_next` is (B, budgets); `carry` is the discount, or 0 after a termination. With one budget this
    is D + (1 - D) g b', which is B <- log(1 - D) + B' in probabilities.
    """
    budgets = torch.arange(safest_next.shape[1], device=damage.device)
    left = (budgets - damage.long()[:, None]).clamp(min=0)
    return torch.where(damage[:, None] > budgets, 1, carry[:, None] * safest_next.gather(1, left))


def escape_targets(quickest_next: Tensor, damage: Tensor, goes_on: Tensor) -> Tensor:
    """The discounted share of decisions with damage. A termination counts as its last decision for ever. All (B,)."""
    harmed = (damage >= 1).float()
    return harmed.lerp(quickest_next, ESCAPE * goes_on)


def slipping(ahead: Tensor, caution: float, goes_on: Tensor) -> Tensor:
    """(B, budgets, K) to (B, budgets): b under the safest action, or with probability `caution` under a random one.

    Only what a slip risks beyond the calmest states counts. Else an action that is harmful everywhere, and easy to
    avoid, would add to every b at every step, until everything was barred.
    """
    least, mean = ahead.amin(2), ahead.mean(2)
    calm = (mean + (1 - goes_on[:, None])).kthvalue(max(int(CALMEST * len(mean)), 1), 0).values
    return least + caution * (mean - calm - least).clamp(min=0)


def cost_unit(costs: np.ndarray, budget: float) -> float:
    """The largest unit in which these positive costs are whole, or else the smallest that the budget allows."""
    finest, smallest = budget / MOST_UNITS, float(f"{costs.min():.6g}")
    if not budget:
        return 1.0
    for parts in range(1, min(int(smallest / finest + ROUNDING), MOST_UNITS) + 1):
        units = costs * (parts / smallest)
        if np.abs(units - units.round()).max() < ROUNDING:
            return smallest / parts
    return finest


def whole_units(cost: np.ndarray, unit: float) -> np.ndarray:
    """Rounded up, so that no damage is free."""
    return np.maximum(np.ceil(cost / unit - ROUNDING), cost > 0)
