"""Losses as pure functions of tensors. They use only tensors' methods, so that importing them needs no torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from flipsafe.models.distributions import Distribution


@dataclass
class Minibatch:
    """What a loss is given: B decisions and m constraints. Advantages are centred, with deviations near 1."""

    ratio: Tensor  # (B,): the action's probability now, over that under the policy that took it
    advantage: Tensor  # (B,): of the Lagrangian, reward less each multiplier times its risk
    reward_advantage: Tensor  # (B,)
    risk_advantages: Tensor  # (B, m)
    multipliers: Tensor  # (m,)
    gaps: Tensor  # (m,): each risk less its aim, per decision and in the units of `risk_advantages`
    distribution: Distribution
    parameters: Tensor  # (B, P): of the action distribution now
    anchor: Tensor  # (B, P): the same when this phase of the update began

    def kl(self) -> Tensor:
        """(B,): KL(now || when this phase began)."""
        return self.distribution.kl(self.parameters, self.anchor)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's objective (Schulman et al. 2017): the mean of min(r A, clip(r, 1 - clip, 1 + clip) A). Both are (B,)."""
    return (ratio * advantage).minimum(ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def lagrangian_advantage(advantages: Tensor, multipliers: Tensor) -> Tensor:
    """A_reward - sum_i multiplier_i A_risk_i, scaled to a mean square of 1. (B, 1 + m) and (m,) give (B,)."""
    combined = advantages[:, 0] - (advantages[:, 1:] * multipliers).sum(1)
    return combined / combined.square().mean().sqrt().clamp(min=1e-20)
