"""Trained barriers. b(s, k, a) is how likely damage is to exceed k after action a, under the safest behaviour."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError
from flipsafe.policies.arrays import Array, at_least, namespace
from flipsafe.policies.networks import Network
from flipsafe.policies.neural import Normaliser, components
from flipsafe.risk.budget import overdrawn

LARGEST_ACTION_SET = 256


def action_grid(space: spaces.Space, grid: int) -> np.ndarray:
    """Every discrete action, or a grid over a box. Of a grid that is too large, a fixed random part."""
    if isinstance(space, spaces.Discrete):
        return np.arange(space.start, space.start + space.n)
    if not isinstance(space, spaces.Box):
        counts, starts = components(space)
        return (starts + _points(counts)).reshape(-1, *(space.shape or ())).astype(space.dtype)
    if not space.is_bounded():
        raise FlipsafeError("A grid of actions needs an action space with bounds.")
    share = _points([grid] * space.low.size).reshape(-1, *space.shape) / (grid - 1)
    return (space.low * (1 - share) + space.high * share).astype(space.dtype)


def _points(counts: list[int]) -> np.ndarray:
    if math.prod(counts) <= LARGEST_ACTION_SET:
        return np.array(list(product(*map(range, counts))))
    points = np.unique(np.random.default_rng(0).integers(counts, size=(LARGEST_ACTION_SET, len(counts))), axis=0)
    points[0] = np.floor_divide(counts, 2)
    return points


class BaseBarrier:
    """The network has a head for each budget from 0 to `budget`.

    A further head, if there is one, gives the share of the near future that is spent in damage. Where damage is
    certain, b is 1 for every action, and only that head tells the quickest way out.
    """

    normaliser: Normaliser
    network: Network
    budget: int  # in whole units
    unit: float  # the cost that one of them stands for
    heads: int

    def __post_init__(self) -> None:
        self.amounts = self.unit * np.arange(1.0, self.budget + 1)

    def danger(self, obs: Array, left: Array) -> Array:
        """(N, K): b for the actions that the barrier can offer, with `left` of the budget."""
        raise NotImplementedError

    def left(self, spent: Array) -> Array:
        """Whole units that can be spent yet. An overdrawn episode has 0, and is still kept from further damage."""
        if not self.budget:
            xp = namespace(spent)
            return xp.zeros(spent.shape[0], dtype=xp.int64, device=spent.device)
        return (~overdrawn(spent[:, None] + self.amounts, self.budget * self.unit)).sum(1)

    def read(self, logits: Array, left: Array) -> tuple[Array, Array]:
        """From (N, heads, K) logits: b, and what to minimise where no action is allowed. Both are (N, K)."""
        values = sigmoid(logits)
        danger = of_each_row(values, left) if self.budget else values[:, 0]
        return danger, danger + values[:, -1] if self.heads > self.budget + 1 else danger


@dataclass(eq=False)
class Barrier(BaseBarrier):
    """Rates each of a finite set of actions."""

    normaliser: Normaliser
    network: Network  # a logit for each head and action
    action_set: Array
    budget: int = 0
    unit: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.heads = self.network.outputs // len(self.action_set)

    def logits(self, obs: Array) -> Array:
        return self.network(self.normaliser(obs)).reshape(-1, self.heads, self.action_set.shape[0])

    def danger(self, obs: Array, left: Array | None = None) -> Array:
        """Without `left`, for every budget: (N, budget + 1, K)."""
        logits = self.logits(obs)
        return sigmoid(logits[:, : self.budget + 1]) if left is None else self.read(logits, left)[0]


@dataclass(eq=False)
class ContinuousBarrier(BaseBarrier):
    """Takes the action as an input, in half widths from the box's centre. A recovery actor knows the safest one."""

    normaliser: Normaliser
    network: Network
    recovery: Network
    budget: int = 0
    unit: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.heads = self.network.outputs

    def safest(self, inputs: Array) -> Array:
        return namespace(inputs).tanh(self.recovery(inputs))

    def rate(self, inputs: Array, actions: list[Array], left: Array) -> tuple[Array, Array]:
        """`read`, for K arrays of (N, A) actions."""
        xp = namespace(inputs)
        return self.read(xp.stack([self.network(xp.concatenate([inputs, a], axis=1)) for a in actions], 2), left)

    def danger(self, obs: Array, left: Array) -> Array:
        inputs = self.normaliser(obs)
        return self.rate(inputs, [self.safest(inputs)], left)[0]


def sigmoid(logits: Array) -> Array:
    # ONNX runtimes approximate Sigmoid too coarsely near 0, which is where thresholds lie.
    return 1 / (1 + namespace(logits).exp(-at_least(logits, -80)))


def of_each_row(x: Array, index: Array) -> Array:
    return x[namespace(x).arange(x.shape[0], device=x.device), index]
