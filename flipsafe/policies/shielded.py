"""A policy that acts only as a barrier allows."""

import math
from dataclasses import dataclass

from flipsafe.policies.arrays import Array, Rows, astype, namespace, row_min, take
from flipsafe.policies.barriers import Barrier, ContinuousBarrier, of_each_row
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.policies.neural import NeuralPolicy

# When nothing is under the threshold, actions this near the safest (as a share of the threshold) tie with it.
# Else noise would pick the action where damage is certain.
TIE = 0.1
BLENDS = (0.25, 0.5, 1.0)  # shares of the way from a barred action to the recovery actor's


@dataclass(eq=False)
class Shielded(Policy):
    """Takes the policy's favourite among the actions with b <= threshold, or else the safest."""

    policy: NeuralPolicy
    barrier: Barrier | ContinuousBarrier
    threshold: float
    explore: float = 0.0  # the chance of not insisting on the safest action, where none is allowed
    training: bool = False  # whether decisions carry the extras that only learning reads

    def __post_init__(self) -> None:
        self.observation_space, self.action_space = self.policy.observation_space, self.policy.action_space
        self.repeat, self.state_size = self.policy.repeat, self.policy.state_size

    def decide(self, obs: Array, context: Context) -> Decision:
        barrier, left = self.barrier, self.barrier.left(context.spent)
        if isinstance(barrier, Barrier):
            return self._choose(barrier, obs, left, context)
        return self._correct(barrier, obs, left, context)

    def _choose(self, barrier: Barrier, obs: Array, left: Array, context: Context) -> Decision:
        """The policy is confined to the allowed actions, and learns as such."""
        danger, fallback = barrier.read(barrier.logits(obs), left)
        allowed, safest = self._allowed(danger, fallback, context)
        score, state = self.policy.rank(obs, context, barrier.action_set)
        choice = namespace(obs).where(allowed, score, -math.inf).argmax(1)
        extras = {"sample": choice, "action_mask": allowed, "intervened": choice != score.argmax(1)}
        if self.training:
            extras |= {"barrier_ratio": of_each_row(danger, choice) / self.threshold, "least_danger": safest[:, 0]}
        return Decision(take(barrier.action_set, choice, 0), extras, state)

    def _correct(self, barrier: ContinuousBarrier, obs: Array, left: Array, context: Context) -> Decision:
        """A barred action moves towards the recovery actor's. To the policy, that is part of the task's dynamics."""
        xp, (centre, half, low, high) = namespace(obs), self.policy.box
        action, extras, state = self.policy.decide(obs, context)
        action = action.reshape(-1, low.shape[0])
        inputs, own = barrier.normaliser(obs), astype((action - centre) / xp.where(half > 0, half, 1), xp.float32)
        danger, fallback = barrier.rate(inputs, [own], left)
        least, intervened = danger[:, 0], danger[:, 0] < 0
        if rows := Rows(danger[:, 0] > self.threshold):
            ids = rows.ids
            way = barrier.safest(inputs[ids]) - own[ids]
            options = [own[ids], *(own[ids] + share * way for share in BLENDS)]
            theirs = barrier.rate(inputs[ids], options[1:], left[ids])
            rated = (xp.concatenate([x[ids], y], axis=1) for x, y in zip((danger, fallback), theirs, strict=True))
            allowed, safest = self._allowed(next(rated), next(rated), context)
            choice = astype(allowed, xp.float32).argmax(1)  # the first, which changes the least
            moved = centre + half * of_each_row(xp.stack(options, 1), choice)
            action = rows.put(astype(xp.minimum(xp.maximum(moved, low), high), low.dtype), action)
            least, intervened = rows.put(safest[:, 0], least), rows.put(choice > 0, intervened)
        extras = {**extras, "intervened": intervened}
        if self.training:
            extras |= {"barrier_ratio": danger[:, 0] / self.threshold, "least_danger": least}
        return Decision(action.reshape(-1, *self.policy.action_shape), extras, state)

    def _allowed(self, danger: Array, fallback: Array, context: Context) -> tuple[Array, Array]:
        """Which of (N, K) actions may be taken, and the least b, as (N, 1)."""
        safest, allowed = row_min(danger), danger <= self.threshold
        if cornered := Rows(safest[:, 0] > self.threshold):
            fallback = fallback[cornered.ids]
            best = fallback <= row_min(fallback) + TIE * self.threshold
            allowed = cornered.put(context.stray(best, self.explore), allowed)
        return allowed, safest
