"""The keys of `flipsafe train`."""

import re
from dataclasses import dataclass, field
from typing import Any

from flipsafe.algos import AlgoConfig, Assured, Fixed, PPOLag
from flipsafe.barrier.config import MOST_UNITS, BarrierConfig, ShieldConfig
from flipsafe.conf.schema.job import MOST_EPISODES, JobConfig
from flipsafe.errors import FlipsafeError, require, require_count, unknown
from flipsafe.models.config import MLP, ModelConfig
from flipsafe.risk.measures import Cost, Risk, budget_of

MOST_BATCH = 2**21  # decisions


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
    model: ModelConfig = field(default_factory=MLP)
    eval_every: float | None = None  # simulator steps between evaluations that are logged as eval/*
    eval_episodes: float = 20  # of each of those
    callbacks: list[Any] = field(default_factory=list)  # each my_module:Name, or {name: my_module:Name, key: value}
    wandb: str | None = None  # the Weights & Biases project to log to

    def check(self) -> None:
        super().check()
        self.algo.check()
        self.model.check()
        self.risk.check()
        self.shield.check()
        require_count("steps", self.steps, 10**12)
        require_count("rollout", self.rollout, MOST_BATCH)
        require_count("episodes", self.episodes, MOST_EPISODES)
        require_count("eval_every", self.eval_every, 10**12)
        require_count("eval_episodes", self.eval_episodes, MOST_EPISODES)
        require("checkpoints", self.checkpoints, 0, 10_000)
        if (self.rollout or 1) * (self.env.num_envs or 1) > MOST_BATCH:
            raise FlipsafeError(f"rollout times env.num_envs is above {MOST_BATCH:,} decisions, the largest batch.")
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise unknown("device", self.device, ("cpu", "cuda"))
        if isinstance(self.shield, BarrierConfig) or isinstance(self.algo, Assured):
            require("With a barrier, risk.budget", budget_of(self.risk) or 0, 0, MOST_UNITS)
        if isinstance(self.algo, Fixed) and not (self.init and isinstance(self.shield, BarrierConfig)):
            raise FlipsafeError("algo=fixed fits a shield to a saved policy: add init=<checkpoint> shield=barrier.")
