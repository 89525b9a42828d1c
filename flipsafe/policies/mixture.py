"""The flipping policy: a coin picks which of two policies acts."""

import math
from dataclasses import dataclass

import numpy as np

from flipsafe.policies.base import Context, Decision, Policy

COINS = ("episode", "step")


@dataclass(eq=False)
class Mixture(Policy):
    """`coin` is "episode" for one toss per episode, or "step" for a toss at every decision."""

    members: list[Policy]
    weights: list[float]
    coin: str = "episode"

    def __post_init__(self) -> None:
        self.observation_space = self.members[0].observation_space
        self.action_space = self.members[0].action_space
        self.repeat = math.gcd(*(member.repeat for member in self.members))
        self.edges = np.r_[0, np.cumsum(self.weights)[:-1]]

    def decide(self, obs: np.ndarray, context: Context) -> Decision:
        coin = context.coin if self.coin == "episode" else context.rng.random(len(obs))
        picked = self.edges.searchsorted(coin, side="right") - 1
        action, intervened = context.held.copy(), np.zeros(len(obs), bool)
        for index, member in enumerate(self.members):
            due = picked == index
            if member.repeat != self.repeat:
                due &= context.age % member.repeat == 0
            ids = due.nonzero()[0]
            if not len(ids):
                continue
            own = context.rows(ids)
            if self.coin == "episode" and isinstance(member, Mixture):
                # Within this member's share the coin is still uniform, so it serves the member's own toss.
                own.coin = (own.coin - self.edges[index]) / self.weights[index]
            decision = member.decide(obs[ids], own)
            action[ids] = decision.action
            intervened[ids] = decision.extras.get("intervened", False)
        return Decision(action, {"intervened": intervened})
