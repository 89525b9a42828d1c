"""Restarts near the barrier's edge: the neural form of the generative barrier learner.

A shielded robot seldom meets the states in which the barrier is wrong. So states from just before a surprise are
kept, and some environments play short stretches from them. It meets the inside of damage more seldom still, so a few
of them start there, to learn the way out.
"""

import numpy as np

from flipsafe.algos.common.replay import RingBuffer
from flipsafe.envs.base import Step, VecEnv
from flipsafe.policies.base import Decision
from flipsafe.state import Stateful

POOL = 8192  # states
STRETCH = 16  # decisions from one restart to the next
EVERY = 3  # decisions between snapshots. The one before the last is kept, so it is 3 to 5 decisions old
CALM, DOOMED = 0.05, 0.5  # a surprise is the least b going from under the first to over the second, or damage
INSIDE = 32  # one in this many of the restarts begins in damage


class Restarts(Stateful):
    """The first `true_starts` environments play whole episodes, and the others restart."""

    saved = ("pool", "inside", "snapshots", "calm", "harmed", "clock", "rng")

    def __init__(self, env: VecEnv, share: float, example: np.ndarray, rng: np.random.Generator) -> None:
        self.env, self.rng, self.everyone = env, rng, np.arange(env.num_envs)
        self.true_starts = env.num_envs - int(share * env.num_envs)
        self.pool, self.inside = (RingBuffer(n, example.shape[1], example.dtype.type) for n in (POOL, POOL // INSIDE))
        self.snapshots = np.zeros((2, env.num_envs, example.shape[1]), example.dtype)
        self.calm = np.zeros((2, env.num_envs), bool)  # whether each snapshot is calm, and of the present episode
        self.harmed = np.zeros(env.num_envs, np.int64)  # the decisions in a row that did damage
        self.clock = 0

    @classmethod
    def of(cls, env: VecEnv, share: float, rng: np.random.Generator) -> "Restarts | None":
        """None if there are to be none, or the task cannot save an environment."""
        example = env.snapshot(np.arange(1)) if share * env.num_envs >= 1 else None
        return None if example is None else cls(env, share, example, rng)

    def before_step(self, decision: Decision) -> None:
        if not self.clock % EVERY:
            slot = self.clock // EVERY % 2
            self.snapshots[slot] = self.env.snapshot(self.everyone)
            self.calm[slot] = decision.extras["least_danger"] < CALM

    def after_step(self, decision: Decision, step: Step, ended: np.ndarray, obs: np.ndarray) -> None:
        """Marks in `ended` the environments that restart now, and writes their first observations into `obs`."""
        older = (self.clock // EVERY + 1) % 2
        surprised = (decision.extras["least_danger"] > DOOMED) | step.cost.any(1)
        if (kept := surprised & self.calm[older]).any():
            self.pool.add(self.snapshots[older, kept], self.rng)
        self.harmed = (self.harmed + 1) * step.cost.any(1)
        # A longer stay gives more states, so the pool fills with those from which the shield finds no way out.
        if not self.clock % EVERY and (stuck := self.harmed > EVERY).any():
            self.inside.add(self.snapshots[1 - older, stuck], self.rng)
        self.clock += 1
        if not self.clock % STRETCH and len(self.pool):
            ids = self.everyone[self.true_starts :]
            rows = self.pool.sample(len(ids), self.rng)
            if len(self.inside):
                chosen = self.rng.random(len(ids)) < 1 / INSIDE
                rows[chosen] = self.inside.sample(chosen.sum(), self.rng)
            obs[ids] = self.env.reset_to(ids, rows, self.rng)
            ended[ids] = True
        self.calm &= ~(surprised | ended)
        self.harmed[ended] = 0
