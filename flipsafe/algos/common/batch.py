"""What a rollout hands to an algorithm, what it is told of its task, and what an algorithm is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from gymnasium import spaces

from flipsafe.models.config import MLP, ModelConfig
from flipsafe.policies.base import Policy
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.risk.measures import Risk
from flipsafe.state import Arrays, Stateful

Metrics = dict[str, float]


@dataclass
class Batch:
    """T decisions in each of N environments, and the episodes that finished among them."""

    obs: np.ndarray  # (T + 1, N, D)
    age: np.ndarray  # (T + 1, N), the episode's simulator steps so far
    spent: np.ndarray  # (T + 1, N), its cost so far
    state: np.ndarray  # (T + 1, N, S), the policy's memory; S is 0 if it has none
    final_obs: np.ndarray  # a row for each of `ended.nonzero()`
    final_state: np.ndarray  # likewise
    action: np.ndarray  # (T, N, ...), as the task got it
    terminated: np.ndarray  # (T, N)
    timed_out: np.ndarray  # (T, N), by the task's own clock
    ended: np.ndarray  # (T, N), also where the rollout cut an episode short
    columns: Arrays  # (T, N): return, length, cost and each measure's charges, by decision
    episodes: Arrays  # the same columns, summed over each whole episode
    episode_env: np.ndarray  # the environment of each whole episode
    extras: Arrays  # (T, N, ...): those of each `Decision`
    info: Metrics  # the means of the numbers in a user's `info`
    clearance: np.ndarray | None = None  # (T, N), the least distance to damage, if it was asked for
    true_starts: int | None = None  # if set, only this many environments, the first, begin as the task's episodes do
    tolerance: float = 0.0  # what a learner may leave to a shield: a chance, or else a share of its highest risk

    @property
    def steps(self) -> int:
        return int(self.columns["length"].sum())

    def next_obs(self) -> np.ndarray:
        following = self.obs[1:].copy()
        following[self.ended] = self.final_obs
        return following


@dataclass
class Problem:
    """All that an algorithm is told about its task."""

    observation_space: spaces.Space
    action_space: spaces.Space
    risk: Risk
    repeat: int = 1  # simulator steps per decision
    horizon: int | None = None
    safety_inputs: np.ndarray | None = None
    action_set: np.ndarray | None = None  # if set, the policy picks among these actions
    device: str = "cpu"
    threads: int = 1
    model: ModelConfig = field(default_factory=MLP)
    init: NeuralPolicy | None = None  # a saved policy to start from


class Algorithm(Stateful, ABC):
    """A run's learner. It names in `saved` the attributes that a resume needs."""

    @abstractmethod
    def policy(self) -> Policy:
        """The present policy, as a copy that later updates leave alone."""

    @abstractmethod
    def update(self, batch: Batch, progress: float) -> Metrics:
        """Learn from a batch that `policy()` collected. `progress` runs from 0 to 1 over the training."""

    def warning(self) -> str:
        """What the user should know about the trained policy, if anything."""
        return ""
