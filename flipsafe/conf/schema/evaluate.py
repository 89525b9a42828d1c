"""The keys of `flipsafe evaluate`."""

from dataclasses import dataclass
from typing import Any

from flipsafe.conf.schema.job import MOST_EPISODES, JobConfig
from flipsafe.errors import FlipsafeError, require, require_count, unknown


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
