"""The keys that every job has: the task, the seed and the folder."""

from dataclasses import dataclass, field
from typing import Any

from flipsafe.errors import require

DEFAULT_TASK = "SafetyPointGoal1-v0"
MOST_ENVS = 4096
MOST_EPISODES = 10_000_000
LARGEST_SEED = 2**32 - 1


@dataclass
class EnvConfig:
    """A value left at None is chosen for the task. A run folder's config.yaml shows the choice."""

    id: str | None = None
    backend: str | None = None  # native, official or gym
    python: str | None = None  # an interpreter that has safety-gymnasium, for the official back end
    action_repeat: int | None = None  # simulator steps per decision
    num_envs: int | None = None
    max_episode_cost: float | None = None  # the most that one episode of your own environment can cost
    kwargs: dict[str, Any] = field(default_factory=dict)  # for `gymnasium.make`, or for the official package
    horizon: int | None = None  # this key and those below vary a built-in task
    hazards: int | None = None
    hazard_radius: float | None = None
    obs_noise: float | None = None
    action_noise: float | None = None

    def check(self) -> None:
        for key, most in (("action_repeat", 100), ("num_envs", MOST_ENVS)):
            if getattr(self, key) is not None:
                require(f"env.{key}", getattr(self, key), 1, most)


@dataclass
class JobConfig:
    env: EnvConfig = field(default_factory=EnvConfig)
    seed: int = 0
    out: str | None = None
    threads: int | None = None  # by default, all cores. Results do not depend on it

    def check(self) -> None:
        self.env.check()
        require("seed", self.seed, 0, LARGEST_SEED)
        if self.threads is not None:
            require("threads", self.threads, 1, 1024)
