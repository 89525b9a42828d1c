"""The choices of `shield=`."""

from dataclasses import dataclass, field

from flipsafe.algos.common.config import AUTO, Auto
from flipsafe.errors import FlipsafeError, require, unknown
from flipsafe.models.config import check_hidden

MOST_UNITS = 100  # of a budget: the barrier has a head for each


@dataclass
class ShieldConfig:
    name: str = field(init=False, default="none")

    @property
    def learns(self) -> bool:
        """Whether the run trains a barrier."""
        return False

    def check(self) -> None:
        """Without a shield there is nothing to check."""


@dataclass
class BarrierConfig(ShieldConfig):
    name: str = field(init=False, default="barrier")
    hidden: list[int] = field(default_factory=lambda: [128, 128])
    discount: float = 0.992  # per simulator step
    threshold: float = 0.04  # while training; the saved one is calibrated to the limit
    anneal: float = 0.15  # the share of training over which the threshold falls from 1
    backup: str = "auto"  # soft, binary, or auto: binary where the states are finite
    caution: Auto[float] = AUTO  # the chance of a random action in the behaviour that the barrier rates
    explore: float = 0.5  # the first chance of a random action where none is allowed; it falls to 0
    grid: int | None = None  # values of each continuous action; 0: no grid. By default 3, for up to two actions
    lr: float = 5e-3
    minibatch: int = 1024
    reuse: float = 1.5  # transitions replayed for each one collected
    memory: int = 400_000  # transitions
    restarts: float = 0.25  # the share of environments that restart near the barrier's edge, if the task can
    margin: float = 0.03  # coming this near to damage counts as damage for the barrier, if the task can tell
    charge_falls: Auto[bool] = AUTO  # whether a termination counts as damage for the barrier
    init: str | None = None  # a run or policy file whose barrier to train under. It stays frozen
    finetune: bool = False  # let that barrier go on learning

    @property
    def learns(self) -> bool:
        return not self.init or self.finetune

    def check(self) -> None:
        if self.finetune and not self.init:
            raise FlipsafeError("shield.finetune goes on training a saved barrier: add shield.init=<run>.")
        check_hidden("shield.hidden", self.hidden)
        require("shield.discount", self.discount, 0, 1, above=True)
        require("shield.threshold", self.threshold, 0, 1, above=True)
        for key in ("caution", "explore", "anneal"):
            require(f"shield.{key}", getattr(self, key) or 0, 0, 1)
        if self.backup not in ("auto", "soft", "binary"):
            raise unknown("shield.backup", self.backup, ("auto", "soft", "binary"))
        if self.grid:
            require("shield.grid", self.grid, 2, 256)
        require("shield.memory", self.memory, 1, 50_000_000)
        require("shield.restarts", self.restarts, 0, 0.75)
        require("shield.margin", self.margin, 0)
        for key in ("lr", "minibatch", "reuse"):
            require(f"shield.{key}", getattr(self, key), 0, above=True)


SHIELDS: dict[str, type[ShieldConfig]] = {kind.name: kind for kind in (ShieldConfig, BarrierConfig)}
