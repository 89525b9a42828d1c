"""The flipping policy: a coin picks which of two policies acts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from flipsafe.policies.arrays import Array, Rows, namespace, where_rows
from flipsafe.policies.base import Context, Decision, Policy

COINS = ("episode", "step")


@dataclass(eq=False)
class Mixture(Policy):
    """`coin` is "episode" for one toss per episode, or "step" for a toss at every decision.

    Its memory is its members' memories, side by side.
    """

    members: list[Policy]
    weights: list[float]
    coin: str = "episode"

    flips = True

    def __post_init__(self) -> None:
        self.observation_space = self.members[0].observation_space
        self.action_space = self.members[0].action_space
        self.repeat = math.gcd(*(member.repeat for member in self.members))
        self.sequential = any(member.sequential for member in self.members)
        self.state_size = sum(member.state_size for member in self.members)
        self.memories = [slice(*ends) for ends in pairwise([0, *accumulate(m.state_size for m in self.members)])]
        self.edges = [0.0, *np.cumsum(self.weights[:-1]).tolist()]

    def leaves(self, weight: float = 1.0) -> Iterator[tuple[float, Policy]]:
        for member, share in zip(self.members, self.weights, strict=True):
            yield from member.leaves(weight * share)

    def decide(self, obs: Array, context: Context) -> Decision:
        xp = namespace(obs)
        coin = context.coin if self.coin == "episode" else context.toss()
        action, states = context.held, []
        intervened = xp.zeros(obs.shape[0], dtype=xp.bool, device=obs.device)
        for index, member in enumerate(self.members):
            picked = self._picked(coin, index)
            state = context.state[:, self.memories[index]] if member.state_size else None
            # A member with memory also follows the steps on which another acts, so that it misses no observation.
            follows = self.coin == "step" and member.state_size
            deciding = xp.ones_like(picked) if follows else picked
            rows = Rows(deciding if member.repeat == self.repeat else deciding & member.due(context.age))
            if rows:
                own = context.rows(rows.ids)
                if state is not None:
                    own.state = state[rows.ids]
                if member.flips:
                    own.narrow(self.coin, self.edges[index], float(self.weights[index]))
                decision = member.decide(obs[rows.ids], own)
                taken = rows.put(decision.action, action)
                action = where_rows(picked, taken, action) if follows else taken
                if "intervened" in decision.extras:
                    intervened = intervened | (picked & rows.put(decision.extras["intervened"], intervened))
                if state is not None:
                    state = rows.put(decision.state, state)
            if state is not None:
                states.append(state)
        return Decision(action, {"intervened": intervened}, xp.concatenate(states, axis=1) if states else None)

    def _picked(self, coin: Array, index: int) -> Array:
        """The outer shares have no outer edge, so a member acts even if rounding takes a coin out of [0, 1)."""
        if index == len(self.members) - 1:
            return coin >= (self.edges[index] if index else -math.inf)
        below = coin < self.edges[index + 1]
        return below & (coin >= self.edges[index]) if index else below
