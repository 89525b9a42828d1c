"""Which actions a run's barrier rates, and whether a saved one fits the run."""

import math
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from flipsafe.algos import AlgoConfig, Assured, Fixed, SACLag
from flipsafe.barrier.config import BarrierConfig
from flipsafe.barrier.targets import ROUNDING
from flipsafe.errors import FlipsafeError
from flipsafe.policies.barriers import Barrier, action_grid
from flipsafe.policies.base import Policy
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Risk, budget_of

GRID, MOST_GRID_ACTIONS = 3, 2  # a shield's default grid, and the most continuous actions that one covers well


def saved_shield(saved: Policy, shield: BarrierConfig, risk: Risk) -> Shielded:
    """At the threshold to train under."""
    if isinstance(saved, Mixture):
        raise FlipsafeError("shield.init is a mixture. Name one of its members instead, such as a flip's levels/00.")
    if not isinstance(saved, Shielded):
        raise FlipsafeError("The policy in shield.init has no barrier. Name a run that had shield=barrier.")
    barrier, budget = saved.barrier, budget_of(risk) or 0
    if math.floor(budget / barrier.unit + ROUNDING) != barrier.budget:
        raise FlipsafeError(
            f"The saved barrier keeps a budget of {barrier.budget * barrier.unit:g}, and this run's is {budget:g}. "
            "Give both the same risk.budget."
        )
    return replace(saved, threshold=min(saved.threshold, shield.threshold))


def saved_actions(
    saved: Shielded, shield: BarrierConfig, config: AlgoConfig, init: NeuralPolicy | None
) -> np.ndarray | None:
    """Those that a saved barrier rates, or None if it rates any. The rest of the config must agree."""
    actions = saved.barrier.action_set if isinstance(saved.barrier, Barrier) else None
    rates = f"The saved barrier rates {'continuous' if actions is None else len(actions)} actions"
    if actions is None and isinstance(config, Assured):
        raise FlipsafeError(f"{rates}, and algo=assured needs a finite set.")
    if init is not None and init.action_set is not None and not np.array_equal(init.action_set, actions):  # type: ignore[arg-type]
        raise FlipsafeError(f"{rates}, and the init policy chooses among {len(init.action_set)} others.")
    if shield.grid is not None and not np.array_equal(new_actions(shield, config, saved.action_space, None), actions):  # type: ignore[arg-type]
        raise FlipsafeError(f"{rates}, which shield.grid={shield.grid} does not give. Leave it out.")
    return actions


def new_actions(
    shield: BarrierConfig, config: AlgoConfig, space: spaces.Space, init: NeuralPolicy | None
) -> np.ndarray | None:
    """Those that a new barrier is to rate, or None if it takes the action as an input."""
    if init is not None and init.action_set is not None:
        return init.action_set
    return action_grid(space, grid) if (grid := _shield_grid(shield, config, space, init)) else None


def _shield_grid(shield: BarrierConfig, config: AlgoConfig, space: spaces.Space, init: NeuralPolicy | None) -> int:
    """0 for a barrier that takes the action as an input."""
    if not isinstance(space, spaces.Box) or isinstance(config, Assured):
        return shield.grid or GRID
    if shield.grid is not None:
        return shield.grid
    keeps_gaussian = isinstance(config, SACLag) or (init is not None and not isinstance(config, Fixed))
    return 0 if keeps_gaussian or spaces.flatdim(space) > MOST_GRID_ACTIONS else GRID
