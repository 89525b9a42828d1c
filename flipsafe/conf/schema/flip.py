"""The keys of `flipsafe flip`."""

from dataclasses import dataclass, field
from typing import Any

from flipsafe.algos import Assured, Fixed
from flipsafe.barrier.config import BarrierConfig
from flipsafe.conf.schema.job import MOST_EPISODES
from flipsafe.conf.schema.train import TrainConfig
from flipsafe.errors import FlipsafeError, require, require_count, unknown
from flipsafe.policies.mixture import COINS

MOST_LEVELS = 1000


@dataclass
class FlipConfig(TrainConfig):
    """The training keys apply to each level. `episodes` is how many measure each candidate."""

    levels: int | None = None  # by default 6, or none if there are candidates
    level_range: list[float] | None = None  # [low, high]
    unshielded: int = 0  # with a shield, how many more levels to train without it, at higher risks
    candidates: list[Any] = field(default_factory=list)  # policies to mix, named as `evaluate` takes them
    coin: str = "episode"
    max_episodes: float | None = None  # behind each bound; by default 100,000, or more for a small limit
    launcher: str = "local"  # or ray
    address: str | None = None  # of the Ray cluster
    functions: list[Any] = field(default_factory=list)  # for a candidate that is a mixture of functions

    def check(self) -> None:
        super().check()
        if not self.risk.constraints():
            raise FlipsafeError("flip mixes policies to meet a limit, so it cannot take risk=none.")
        if not isinstance(self.candidates, list | tuple):
            raise FlipsafeError("candidates must be a list, as in 'candidates=[runs/a,runs/b]'.")
        if self.levels is not None:
            require("levels", self.levels, 0 if self.candidates else 1, MOST_LEVELS)
        require("unshielded", self.unshielded, 0, MOST_LEVELS)
        if self.unshielded and (isinstance(self.algo, Assured | Fixed) or not isinstance(self.shield, BarrierConfig)):
            raise FlipsafeError("unshielded goes with shield=barrier, and with an algorithm that can train without it.")
        if len(self.candidates) > MOST_LEVELS:
            raise FlipsafeError(f"There are {len(self.candidates):,} candidates; the most is {MOST_LEVELS:,}.")
        if self.level_range is not None:
            if len(self.level_range) != 2:
                raise FlipsafeError(f"level_range={self.level_range} must be two numbers, [low,high].")
            low, high = self.level_range
            require("level_range[0]", low, 0)
            require("level_range[1]", high, low, 1 if self.risk.probability and not self.risk.limits else float("inf"))
        require_count("max_episodes", self.max_episodes, MOST_EPISODES, least=30)
        if self.coin not in COINS:
            raise unknown("coin", self.coin, COINS)
        if self.launcher not in ("local", "ray"):
            raise unknown("launcher", self.launcher, ("local", "ray"))
