"""The trained policy, in NumPy: it acts without torch, and far quicker on a few observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces

from flipsafe.policies.base import Context, Decision, Policy

CLIP = 10.0  # standard deviations
BUDGET_INPUTS = 2


@dataclass(eq=False)
class Mlp:
    """Layers x @ weight + bias, with ReLU between them."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            x = x.dot(weight)  # on one row, a microsecond quicker than @
            x += bias
            np.maximum(x, 0, out=x)
        return x.dot(self.weights[-1]) + self.biases[-1]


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
    network: Mlp
    log_std: np.ndarray | None = None  # for a Gaussian, in units of half the box's width
    action_set: np.ndarray | None = None  # for a softmax, an action per logit
    budget: float | None = None  # if set, the network also sees how much of it is left

    def inputs(self, obs: np.ndarray, spent: np.ndarray) -> np.ndarray:
        x = self.normaliser(obs)
        return x if self.budget is None else np.concatenate([x, self.budget_inputs(spent)], axis=1)

    def budget_inputs(self, spent: np.ndarray) -> np.ndarray:
        """The share of the budget that is left, and whether it is overdrawn."""
        extra = np.empty((len(spent), BUDGET_INPUTS), np.float32)
        # Both span about as much as a normalised observation.
        extra[:, 0] = 4 * np.maximum(1 - spent / self.budget, 0) - 2 if self.budget else 0
        extra[:, 1] = 4 * (spent > self.budget)
        return extra

    def decide(self, obs: np.ndarray, context: Context) -> Decision:
        draw = self._draw(obs, context)
        if self.action_set is None:
            return Decision(self._into_box(draw), {"sample": draw})
        choice = draw.argmax(1)
        return Decision(self.action_set[choice], {"sample": choice})

    def rank(self, obs: np.ndarray, context: Context, action_set: np.ndarray) -> np.ndarray:
        """A score for each action of `action_set`. The best of any subset is a draw from the policy confined to it."""
        draw = self._draw(obs, context)
        if self.action_set is not None:
            return draw
        _, half, _, _ = self.box
        wanted = self._into_box(draw).reshape(len(draw), 1, -1)
        return -np.square((wanted - action_set.reshape(len(action_set), -1)) / np.where(half > 0, half, 1)).sum(2)

    def _draw(self, obs: np.ndarray, context: Context) -> np.ndarray:
        """A Gaussian sample, or logits plus Gumbel noise, whose argmax is a sample of the softmax."""
        out = self.network(self.inputs(obs, context.spent))
        if not context.sample:
            return out
        if self.log_std is None:
            return out - np.log(context.rng.standard_exponential(out.shape))
        return out + np.exp(self.log_std) * context.rng.standard_normal(out.shape, np.float32)

    def _into_box(self, draw: np.ndarray) -> np.ndarray:
        centre, half, low, high = self.box
        action = np.minimum(np.maximum(centre + half * draw, low), high)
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
