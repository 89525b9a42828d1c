"""A policy that acts only among the actions that a barrier allows."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError
from flipsafe.policies.arrays import Array, at_least, namespace, row_min, take
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.policies.networks import Network
from flipsafe.policies.neural import NeuralPolicy, Normaliser, components
from flipsafe.risk.budget import overdrawn

LARGEST_ACTION_SET = 256
# When nothing is under the threshold, actions this near the safest (as a share of the threshold) tie with it.
# Else noise would pick the action where damage is certain, and could keep the robot in a hazard.
TIE = 0.1


def action_grid(space: spaces.Space, grid: int) -> np.ndarray:
    """Every discrete action, or a grid over a box. Of a grid that is too large, a fixed random part."""
    if isinstance(space, spaces.Discrete):
        return np.arange(space.start, space.start + space.n)
    if not isinstance(space, spaces.Box):
        counts, starts = components(space)
        return (starts + _points(counts)).reshape(-1, *(space.shape or ())).astype(space.dtype)
    if not space.is_bounded():
        raise FlipsafeError("A barrier picks among a grid of actions, so it needs an action space with bounds.")
    share = _points([grid] * space.low.size).reshape(-1, *space.shape) / (grid - 1)
    return (space.low * (1 - share) + space.high * share).astype(space.dtype)


def _points(counts: list[int]) -> np.ndarray:
    if math.prod(counts) <= LARGEST_ACTION_SET:
        return np.array(list(product(*map(range, counts))))
    points = np.unique(np.random.default_rng(0).integers(counts, size=(LARGEST_ACTION_SET, len(counts))), axis=0)
    points[0] = np.floor_divide(counts, 2)
    return points


@dataclass(eq=False)
class Barrier:
    """b(s, k, a): how likely damage is to exceed k after action a, under the safest behaviour from then on."""

    normaliser: Normaliser
    network: Network  # a logit for each budget from 0 to `budget`, and each action of `action_set`
    action_set: Array
    budget: int = 0  # in whole units
    unit: float = 1.0  # the cost that one of them stands for

    def __post_init__(self) -> None:
        self.amounts = self.unit * np.arange(1.0, self.budget + 1)

    def danger(self, obs: Array, left: Array | None = None) -> Array:
        """b for each action, (N, K), with `left` of the budget. Without `left`, (N, budget + 1, K)."""
        xp = namespace(obs)
        logits = self.network(self.normaliser(obs)).reshape(-1, self.budget + 1, self.action_set.shape[0])
        if left is not None:
            logits = _of_each_row(logits, left) if self.budget else logits[:, 0]
        # ONNX runtimes approximate Sigmoid too coarsely near 0, which is where thresholds lie.
        return 1 / (1 + xp.exp(-at_least(logits, -80)))

    def left(self, spent: Array) -> Array:
        """Whole units that can be spent yet. An overdrawn episode has 0, and is still kept from further damage."""
        if not self.budget:
            xp = namespace(spent)
            return xp.zeros(spent.shape[0], dtype=xp.int64, device=spent.device)
        return (~overdrawn(spent[:, None] + self.amounts, self.budget * self.unit)).sum(1)


@dataclass(eq=False)
class Shielded(Policy):
    """Takes the policy's favourite among the actions with b <= threshold, or else the safest."""

    policy: NeuralPolicy
    barrier: Barrier
    threshold: float
    explore: float = 0.0  # while training, the chance of a random action where none is allowed

    def __post_init__(self) -> None:
        self.observation_space, self.action_space = self.policy.observation_space, self.policy.action_space
        self.repeat, self.state_size = self.policy.repeat, self.policy.state_size

    def decide(self, obs: Array, context: Context) -> Decision:
        danger = self.barrier.danger(obs, self.barrier.left(context.spent))
        allowed = permitted(danger, self.threshold)
        if self.explore and len(ids := (danger.min(1) > self.threshold).nonzero()[0]):
            ids = ids[context.rng.random(len(ids)) < self.explore]
            allowed[ids] = np.arange(allowed.shape[1]) == context.rng.integers(allowed.shape[1], size=(len(ids), 1))
        score, state = self.policy.rank(obs, context, self.barrier.action_set)
        choice = namespace(obs).where(allowed, score, -math.inf).argmax(1)
        barrier_ratio = _of_each_row(danger, choice) / self.threshold
        intervened = choice != score.argmax(1)
        extras = {"sample": choice, "action_mask": allowed, "intervened": intervened, "barrier_ratio": barrier_ratio}
        return Decision(take(self.barrier.action_set, choice, 0), extras, state)


def permitted(danger: Array, threshold: float) -> Array:
    safest = row_min(danger)
    return danger <= namespace(danger).where(safest > threshold, safest + TIE * threshold, threshold)


def _of_each_row(x: Array, index: Array) -> Array:
    return x[namespace(x).arange(x.shape[0], device=x.device), index]
