"""The typed config of each job. The commands and the Python functions take the same ones."""

import re
from dataclasses import dataclass, field
from typing import Any

from flipsafe.algos.mixture import COINS
from flipsafe.algos.settings import AlgoConfig, Assured, BarrierConfig, Fixed, PPOLag, ShieldConfig
from flipsafe.errors import FlipsafeError, require, unknown
from flipsafe.risk.measures import Cost, Risk, budget_of

DEFAULT_TASK = "SafetyPointGoal1-v0"
MOST_ENVS = 4096
MOST_EPISODES = 10_000_000
MOST_LEVELS = 1000
MOST_BATCH = 2**21  # decisions
LARGEST_BARRIER_BUDGET = 100  # the barrier has a head for each unit
LARGEST_SEED = 2**32 - 1


@dataclass
class EnvConfig:
    """A value left at None is chosen for the task. A run folder's config.yaml shows the choice."""

    id: str | None = None
    backend: str | None = None  # native, official or gym
    python: str | None = None  # an interpreter that has safety-gymnasium, for the official back end
    action_repeat: int | None = None  # simulator steps per decision
    num_envs: int | None = None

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


@dataclass
class TrainConfig(JobConfig):
    algo: AlgoConfig = field(default_factory=PPOLag)
    risk: Risk = field(default_factory=Cost)
    shield: ShieldConfig = field(default_factory=ShieldConfig)
    steps: float | None = None  # simulator steps; counts are floats, so that 1e6 is taken too
    rollout: int | None = None  # decisions of each environment between updates
    episodes: float | None = None  # of the final evaluation
    checkpoints: int = 10  # policies kept along the way
    init: str | None = None  # a saved policy to start from
    device: str = "cpu"

    def check(self) -> None:
        super().check()
        self.algo.check()
        self.risk.check()
        self.shield.check()
        require_count("steps", self.steps, 10**12)
        require_count("rollout", self.rollout, MOST_BATCH)
        require_count("episodes", self.episodes, MOST_EPISODES)
        require("checkpoints", self.checkpoints, 0, 10_000)
        if (self.rollout or 1) * (self.env.num_envs or 1) > MOST_BATCH:
            raise FlipsafeError(f"rollout times env.num_envs is above {MOST_BATCH:,} decisions, the largest batch.")
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise unknown("device", self.device, ("cpu", "cuda"))
        if isinstance(self.shield, BarrierConfig) or isinstance(self.algo, Assured):
            require("With a barrier, risk.budget", budget_of(self.risk) or 0, 0, LARGEST_BARRIER_BUDGET)
        if isinstance(self.algo, Fixed) and not (self.init and isinstance(self.shield, BarrierConfig)):
            raise FlipsafeError("algo=fixed fits a shield to a saved policy: add init=<checkpoint> shield=barrier.")


@dataclass
class FlipConfig(TrainConfig):
    """The training keys apply to each level. `episodes` is how many measure each candidate."""

    levels: int | None = None  # by default 6, or none if there are candidates
    level_range: list[float] | None = None  # [low, high]
    unshielded: int = 0  # with a shield, how many more levels to train without it, at higher risks
    candidates: list[str] = field(default_factory=list)  # saved policies to mix
    coin: str = "episode"
    max_episodes: float = 100_000  # behind each of the certificate's bounds
    launcher: str = "local"  # or ray
    address: str | None = None  # of the Ray cluster

    def check(self) -> None:
        super().check()
        if self.levels is not None:
            require("levels", self.levels, 0 if self.candidates else 1, MOST_LEVELS)
        require("unshielded", self.unshielded, 0, MOST_LEVELS)
        if self.unshielded and (isinstance(self.algo, Assured | Fixed) or not isinstance(self.shield, BarrierConfig)):
            raise FlipsafeError("unshielded goes with shield=barrier, and with ppo_lag, cpo or pcpo.")
        if len(self.candidates) > MOST_LEVELS:
            raise FlipsafeError(f"There are {len(self.candidates):,} candidates; the most is {MOST_LEVELS:,}.")
        if self.level_range is not None:
            if len(self.level_range) != 2:
                raise FlipsafeError(f"level_range={self.level_range} must be two numbers, [low,high].")
            low, high = self.level_range
            require("level_range[0]", low, 0)
            require("level_range[1]", high, low, 1 if self.risk.probability else float("inf"))
        require_count("max_episodes", self.max_episodes, MOST_EPISODES, least=30)
        if self.coin not in COINS:
            raise unknown("coin", self.coin, COINS)
        if self.launcher not in ("local", "ray"):
            raise unknown("launcher", self.launcher, ("local", "ray"))


@dataclass
class EvaluateConfig(JobConfig):
    checkpoint: Any = None  # a run folder, a mixture's folder or a policy file; or a list of them
    episodes: float = 1000
    budget: float | None = None  # of the violation probability; by default the checkpoint's, else 0
    actions: str = "sampled"  # or mean
    video: bool = False

    def check(self) -> None:
        super().check()
        if not self.checkpoint:
            raise FlipsafeError("Name what to evaluate: checkpoint=<run folder or policy file>.")
        require_count("episodes", self.episodes, MOST_EPISODES)
        if self.budget is not None:
            require("budget", self.budget, 0)
        if self.actions not in ("sampled", "mean"):
            raise unknown("value of actions", self.actions, ("sampled", "mean"))


@dataclass
class ExportConfig:
    checkpoint: str | None = None
    out: str | None = None  # by default policy.onnx beside the policy file


@dataclass
class ParityConfig:
    env: EnvConfig = field(default_factory=EnvConfig)
    checkpoint: str | None = None  # a trained policy to drive with, in place of the scripted driver
    episodes: int = 12  # in the official simulator
    seed: int = 0


@dataclass
class TabularConfig:
    seed: int = 0
    out: str = "runs/tabular"


def require_count(key: str, value: float | None, most: int, least: int = 1) -> None:
    if value is None:
        return
    require(key, value, least, most)
    if value != int(value):
        raise FlipsafeError(f"{key}={value} must be a whole number.")


COMMANDS: dict[str, type] = {
    "train": TrainConfig,
    "evaluate": EvaluateConfig,
    "flip": FlipConfig,
    "export": ExportConfig,
    "parity": ParityConfig,
    "tabular": TabularConfig,
}
