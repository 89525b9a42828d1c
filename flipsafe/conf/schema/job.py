"""The keys that every job has: the task, the seed and the folder."""

from dataclasses import dataclass, field
from typing import Any

from flipsafe.envs.variants import MOST_HAZARDS, MOST_STEPS
from flipsafe.errors import require, require_count

DEFAULT_TASK = "SafetyPointGoal1-v0"
MOST_ENVS = 16_384
LONGEST_REPEAT = 100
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
    horizon: int | None = None  # simulator steps at which an episode times out
    hazards: int | None = None  # how many; this key and those below vary a built-in task
    hazard_radius: float | None = None
    obs_noise: float | None = None  # standard deviation of Gaussian noise on each observation
    action_noise: float | None = None  # the same on each action

    def check(self) -> None:
        for key, most in {"action_repeat": LONGEST_REPEAT, "num_envs": MOST_ENVS, "horizon": MOST_STEPS}.items():
            require_count(f"env.{key}", getattr(self, key), most)
        require_count("env.hazards", self.hazards, MOST_HAZARDS, least=0)
        for key in ("max_episode_cost", "hazard_radius", "obs_noise", "action_noise"):
            if getattr(self, key) is not None:
                require(f"env.{key}", getattr(self, key), 0, above=key == "hazard_radius")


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
