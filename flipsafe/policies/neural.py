"""The trained policy: a normaliser, a network, and the distribution that its outputs describe."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from flipsafe.policies.arrays import Array, astype, at_least, clip_, namespace, take
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.policies.networks import Network
from flipsafe.risk.budget import overdrawn

CLIP = 10.0  # standard deviations
BUDGET_INPUTS = 2
LOG_STD_RANGE = (-5.0, 1.0)  # of a squashed Gaussian


def components(space: spaces.Space) -> tuple[list[int], np.ndarray]:
    """How many values each component of a MultiDiscrete or MultiBinary action has, and the first of them."""
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist(), space.start.ravel()
    return [2] * spaces.flatdim(space), np.zeros(spaces.flatdim(space), np.int8)


class Bounds(NamedTuple):
    """Of each action in a box. The network's output is in half widths from the centre."""

    centre: Array
    half: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, box: spaces.Box) -> "Bounds":
        """An unbounded action is taken as the network gives it."""
        low, high = box.low.ravel(), box.high.ravel()
        first, last = (low, high) if low.dtype.kind == "f" else (low.astype(float), high.astype(float))
        # Gymnasium users also write "unbounded" as the largest float.
        has_low, has_high = np.abs(first, dtype=float) < 1e30, np.abs(last, dtype=float) < 1e30
        start = np.where(has_low, first, np.where(has_high, last - 2, -1))
        stop = np.where(has_high, last, start + 2)
        return cls((start + stop) / 2, (stop - start) / 2, low, high)


@dataclass(eq=False)
class Normaliser:
    """Picks observations, raises the last `sharp` of them to the 16th power, and standardises them all.

    A lidar reads 0.93 at a hazard's edge and 0.87 a robot's length away. The power spreads that range out.
    """

    columns: Array
    sharp: int
    mean: Array
    scale: Array  # 1 / standard deviation

    def features(self, obs: Array) -> Array:
        x = take(obs, self.columns, 1)
        if self.sharp:
            # The floor keeps the powers clear of denormal numbers, which are slow.
            near = at_least(x[:, -self.sharp :], 0.25)
            for _ in range(4):
                near *= near
            x = namespace(x).concatenate([x[:, : -self.sharp], near], axis=1)
        return x

    def __call__(self, obs: Array) -> Array:
        x = self.features(obs)
        x -= self.mean
        x *= self.scale
        return clip_(x, -CLIP, CLIP)


@dataclass(eq=False)
class NeuralPolicy(Policy):
    """A Gaussian over a box of actions, a softmax over an action set, or a softmax for each component of an action."""

    observation_space: spaces.Space
    action_space: spaces.Space
    repeat: int
    normaliser: Normaliser
    network: Network
    log_std: Array | None = None  # for a Gaussian, in units of half the box's width
    action_set: Array | None = None  # for a softmax, an action per logit
    budget: float | None = None  # if set, the network also sees how much of it is left
    squash: bool = False  # the network gives means and then log standard deviations, and the draw goes through tanh

    def __post_init__(self) -> None:
        space = self.action_space
        self.state_size, self.action_shape = self.network.state_size, space.shape or ()
        self.gaussian = self.action_set is None and isinstance(space, spaces.Box)
        if isinstance(space, spaces.Box):
            self.box = Bounds.of(space)
        elif self.action_set is None:
            counts, self.starts = components(space)
            self.logit_ranges = list(pairwise([0, *accumulate(counts)]))
            self.logit_offsets = np.cumsum(counts) - counts - self.starts  # from a component's value to its logit

    def inputs(self, obs: Array, spent: Array) -> Array:
        x = self.normaliser(obs)
        return x if self.budget is None else namespace(x).concatenate([x, self.budget_inputs(spent)], axis=1)

    def budget_inputs(self, spent: Array) -> Array:
        """The share of the budget that is left, and whether it is overdrawn."""
        xp, spent, budget = namespace(spent), spent[:, None], self.budget or 0
        # Both span about as much as a normalised observation.
        left = at_least(2 - spent * (4 / budget), -2) if budget else xp.zeros_like(spent)
        return astype(xp.concatenate([left, overdrawn(spent, budget) * 4.0], axis=1), xp.float32)

    def decide(self, obs: Array, context: Context) -> Decision:
        draw, state = self._draw(obs, context)
        if self.gaussian:
            return Decision(self._into_box(draw).reshape(-1, *self.action_shape), {"sample": draw}, state)
        if self.action_set is not None:
            choice = draw.argmax(1)
            return Decision(take(self.action_set, choice, 0), {"sample": choice}, state)
        choice = namespace(draw).stack([draw[:, start:stop].argmax(1) for start, stop in self.logit_ranges], 1)
        action = astype(choice + self.starts, self.starts.dtype)
        return Decision(action.reshape(-1, *self.action_shape), {"sample": choice}, state)

    def rank(self, obs: Array, context: Context, action_set: Array) -> tuple[Array, Array | None]:
        """A score for each action of `action_set`, and the next memory.

        For a softmax over that set, the best of any subset is a draw from the policy confined to the subset.
        Otherwise the best is the action nearest to the one that the policy drew.
        """
        draw, state = self._draw(obs, context)
        if self.action_set is not None:
            return draw, state
        actions = action_set.reshape(action_set.shape[0], -1)
        if not self.gaussian:
            logits = take(draw, (actions + self.logit_offsets).reshape(-1), 1)
            return logits.reshape(-1, *actions.shape).sum(2), state
        half = self.box.half
        gap = (astype(self._into_box(draw), half.dtype)[:, None] - actions) / namespace(draw).where(half > 0, half, 1)
        return -(gap * gap).sum(2), state

    def _draw(self, obs: Array, context: Context) -> tuple[Array, Array | None]:
        """A Gaussian sample, or logits plus Gumbel noise, whose argmax is a sample of the softmax."""
        out, state = self.network.forward(self.inputs(obs, context.spent), context.state)
        log_std, width = self.log_std, out.shape[1]
        if self.squash:
            width //= 2
            out, log_std = out[:, :width], out[:, width:].clip(*LOG_STD_RANGE)
        if not context.sample:
            return out, state
        if not self.gaussian:
            return out + context.gumbel(width), state
        return out + namespace(out).exp(log_std) * context.normal(width), state

    def _into_box(self, draw: Array) -> Array:
        xp, (centre, half, low, high) = namespace(draw), self.box
        action = centre + half * (xp.tanh(draw) if self.squash else draw)
        return astype(xp.minimum(xp.maximum(action, low), high), low.dtype)
