"""The trained policy, in NumPy: it acts without torch, and far quicker on a few observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces

from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.policies.networks import Mlp, Network
from flipsafe.risk.budget import overdrawn

__all__ = ["Mlp", "NeuralPolicy", "Normaliser"]

CLIP = 10.0  # standard deviations
BUDGET_INPUTS = 2
LOG_STD_RANGE = (-5.0, 1.0)  # of a squashed Gaussian


def components(space: spaces.Space) -> tuple[list[int], np.ndarray]:
    """How many values each component of a MultiDiscrete or MultiBinary action has, and the first of them."""
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist(), space.start.ravel()
    return [2] * spaces.flatdim(space), np.zeros(spaces.flatdim(space), np.int8)


@dataclass(eq=False)
class Normaliser:
    """Picks observations, raises the last `sharp` of them to the 16th power, and standardises them all.

    A lidar reads 0.93 at a hazard's edge and 0.87 a robot's length away. The power spreads that range out.
    """

    columns: np.ndarray
    sharp: int
    mean: np.ndarray
    scale: np.ndarray  # 1 / standard deviation

    def features(self, obs: np.ndarray) -> np.ndarray:
        x = obs.take(self.columns, axis=1)
        if self.sharp:
            # The floor keeps the powers clear of denormal numbers, which are slow.
            near = np.maximum(x[:, -self.sharp :], 0.25)
            for _ in range(4):
                near *= near
            x[:, -self.sharp :] = near
        return x

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        x = self.features(obs)
        x -= self.mean
        x *= self.scale
        return x.clip(-CLIP, CLIP, out=x)


@dataclass(eq=False)
class NeuralPolicy(Policy):
    """A Gaussian over a box of actions, or a softmax over a action_set of them."""

    observation_space: spaces.Space
    action_space: spaces.Box | spaces.Discrete
    repeat: int
    normaliser: Normaliser
    network: Network
    log_std: np.ndarray | None = None  # for a Gaussian, in units of half the box's width
    action_set: np.ndarray | None = None  # for a softmax, an action per logit
    budget: float | None = None  # if set, the network also sees how much of it is left
    squash: bool = False

    def __post_init__(self) -> None:
        self.state_size = self.network.state_size

    def inputs(self, obs: np.ndarray, spent: np.ndarray) -> np.ndarray:
        x = self.normaliser(obs)
        return x if self.budget is None else np.concatenate([x, self.budget_inputs(spent)], axis=1)

    def budget_inputs(self, spent: np.ndarray) -> np.ndarray:
        """The share of the budget that is left, and whether it is overdrawn."""
        extra = np.empty((len(spent), BUDGET_INPUTS), np.float32)
        # Both span about as much as a normalised observation.
        extra[:, 0] = 4 * np.maximum(1 - spent / self.budget, 0) - 2 if self.budget else 0
        extra[:, 1] = 4 * overdrawn(spent, self.budget)
        return extra

    def decide(self, obs: np.ndarray, context: Context) -> Decision:
        draw, state = self._draw(obs, context)
        if self.action_set is not None:
            choice = draw.argmax(1)
            return Decision(self.action_set[choice], {"sample": choice}, state)
        if isinstance(self.action_space, spaces.Box):
            return Decision(self._into_box(draw), {"sample": draw}, state)
        counts, starts = components(self.action_space)
        choice = np.stack([part.argmax(1) for part in np.split(draw, np.cumsum(counts)[:-1], 1)], 1)
        action = (choice + starts).astype(self.action_space.dtype).reshape(-1, *self.action_space.shape)
        return Decision(action, {"sample": choice}, state)

    def rank(self, obs: np.ndarray, context: Context, action_set: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """A score for each action of `action_set`. The best of any subset is a draw from the policy confined to it."""
        draw, state = self._draw(obs, context)
        if self.action_set is not None:
            return draw, state
        flat = action_set.reshape(len(action_set), -1)
        if not isinstance(self.action_space, spaces.Box):
            counts, starts = components(self.action_space)
            return draw[:, flat - starts + np.cumsum(counts) - counts].sum(2), state
        _, half, _, _ = self.box
        wanted = self._into_box(draw).reshape(len(draw), 1, -1)
        return -np.square((wanted - flat) / np.where(half > 0, half, 1)).sum(2), state

    def _draw(self, obs: np.ndarray, context: Context) -> tuple[np.ndarray, np.ndarray | None]:
        """A Gaussian sample, or logits plus Gumbel noise, whose argmax is a sample of the softmax."""
        out, state = self.network.forward(self.inputs(obs, context.spent), context.state)
        log_std = self.log_std
        if self.squash:
            out, log_std = np.split(out, 2, 1)
            log_std = log_std.clip(*LOG_STD_RANGE)
        if not context.sample:
            return out, state
        if log_std is None:
            return out - np.log(context.rng.standard_exponential(out.shape)), state
        return out + np.exp(log_std) * context.rng.standard_normal(out.shape, np.float32), state

    def _into_box(self, draw: np.ndarray) -> np.ndarray:
        centre, half, low, high = self.box
        action = np.minimum(np.maximum(centre + half * (np.tanh(draw) if self.squash else draw), low), high)
        return action.astype(low.dtype, copy=False).reshape(len(draw), *(self.action_space.shape or ()))

    @cached_property
    def box(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Centre, half width, low and high of each action. An unbounded one is taken as the network gives it."""
        assert isinstance(self.action_space, spaces.Box)
        low, high = self.action_space.low.ravel(), self.action_space.high.ravel()
        # Gymnasium users also write "unbounded" as the largest float.
        has_low, has_high = np.abs(low) < 1e30, np.abs(high) < 1e30
        start = np.where(has_low, low, np.where(has_high, high - 2, -1))
        stop = np.where(has_high, high, start + 2)
        return (start + stop) / 2, (stop - start) / 2, low, high
