"""The kinds of algorithm to subclass. An algorithm is a dataclass: its fields are its keys, and its methods its rules.

Nothing here imports torch until a learner is built, so that the command line starts at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Optional, TypeVar

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Batch, Problem
from flipsafe.algos.common.losses import Minibatch
from flipsafe.algos.common.multipliers import GrowingPID, Multiplier
from flipsafe.algos.common.steps import LocalModel, Proposal
from flipsafe.components import Component
from flipsafe.errors import require
from flipsafe.models.config import check_hidden
from flipsafe.risk.measures import Risk, budget_of

if TYPE_CHECKING:
    from torch import Tensor

    T = TypeVar("T")
    Auto = Annotated[T, "None in a config, until the task's preset fills it in; a learner never meets None"]
else:
    Auto = Optional
AUTO: Any = None


@dataclass
class AlgoConfig(Component):
    """Any algorithm at all: `build` gives the learner."""

    needs_shield: ClassVar[bool] = False
    keep_best: bool = field(default=True, kw_only=True)  # whether a better checkpoint may replace the last policy

    def build(self, problem: Problem, rng: np.random.Generator) -> Algorithm:
        raise NotImplementedError

    def check_risk(self, risk: Risk) -> None:
        """Refuse a risk measure that the algorithm cannot express."""

    def require(self, keys: str, low: float, high: float = np.inf, *, above: bool = False) -> None:
        """Refuse any of the space-separated keys that is set and out of range."""
        for key in keys.split():
            if getattr(self, key) is not None:
                require(f"algo.{key}", getattr(self, key), low, high, above=above)


@dataclass
class NetworkConfig(AlgoConfig):
    """What every algorithm with a policy network and a critic of states has."""

    hidden: list[int] = field(default_factory=lambda: [96, 96])
    discount: float = 0.993  # per simulator step
    trace: Auto[float] = AUTO  # GAE's lambda, per simulator step
    critic_lr: float = 2e-3
    critic_passes: int = 2
    minibatch: Auto[int] = AUTO
    wariness: float = 0.05  # under a shield, the price of an action at the threshold, in typical rewards

    def check(self) -> None:
        check_hidden("algo.hidden", self.hidden)
        self.require("discount trace", 0, 1)
        self.require("wariness", 0)
        self.require("critic_lr critic_passes minibatch", 0, above=True)


@dataclass
class OnPolicyConfig(NetworkConfig):
    """What the on-policy algorithms share: advantages by GAE, and an aim under each limit."""

    cost_discount: float = 0.985
    shaping: float = 4.0  # under risk=chance, the weight of each cost beside that of the overdraft
    charge_falls: Auto[bool] = AUTO  # whether a termination is charged the risk of an average state's future
    grid: Auto[int] = AUTO  # choose among this many values of each continuous action; 0: a Gaussian
    initial_std: float = 0.6
    decay: bool = True  # shrink the learning rates and the KL radius as training ends
    margin: Auto[float] = AUTO  # aim this share below the limit, so that fresh episodes can show it is met
    gain: float = 1.0  # on the gap between risk and aim
    integral_gain: float = 5.0  # on the gap summed over training, whose length counts as 1

    def budget(self, risk: Risk) -> float | None:
        """The budget whose remainder the policy sees, if any."""
        return budget_of(risk)

    def reward(self, batch: Batch, risk: Risk) -> np.ndarray:
        """The (T, N) rewards to learn from."""
        return batch.columns["return"]

    def check(self) -> None:
        super().check()
        self.require("cost_discount margin", 0, 1)
        self.require("shaping gain integral_gain", 0)
        self.require("initial_std", 0, above=True)
        if self.grid:
            self.require("grid", 2, 256)


@dataclass
class ProximalConfig(OnPolicyConfig):
    """An algorithm like PPO: a few passes of Adam over minibatches. A subclass gives `loss`."""

    lr: Auto[float] = AUTO
    passes: Auto[int] = AUTO
    clip: float = 0.2
    entropy: Auto[float] = AUTO
    derivative_gain: float = 0.0
    kl: Auto[float] = AUTO  # the learning rate gives way while updates move the policy further than this; 0: never
    settle: Auto[float] = AUTO  # the share of training that explores; the rest only refines

    def loss(self, batch: Minibatch) -> "Tensor":
        """What each step minimises. The learner adds the entropy bonus."""
        raise NotImplementedError

    def phases(self) -> list[Callable[[Minibatch], "Tensor"]]:
        """The losses of an update, each of which gets its passes in turn."""
        return [self.loss]

    def multiplier(self) -> Multiplier:
        """A new rule for one constraint's multiplier."""
        return GrowingPID(self.gain, self.integral_gain, self.derivative_gain)

    def build(self, problem: Problem, rng: np.random.Generator) -> Algorithm:
        from flipsafe.algos.common.proximal import ProximalLearner

        return ProximalLearner(problem, self, rng)

    def check(self) -> None:
        super().check()
        self.require("lr passes clip", 0, above=True)
        self.require("entropy derivative_gain kl", 0)
        self.require("settle", 0, 1, above=True)


@dataclass
class TrustRegionConfig(OnPolicyConfig):
    """An algorithm like TRPO: one step within a KL radius, then a line search. A subclass gives `step`."""

    gain: float = 5.0
    integral_gain: float = 100.0
    kl: float = 0.02
    damping: float = 0.03
    solver_steps: int = 8
    fisher_samples: int = 1024

    # The gap, in what one step can close, at which the risk has all the weight. The integral stops at twice that.
    full_gap: ClassVar[float] = 1.0

    def step(self, model: LocalModel) -> Proposal:
        raise NotImplementedError

    def multiplier(self) -> Multiplier | None:
        """With a rule, the risks are priced into the reward, and `step` gets a model without constraints."""
        return None

    def build(self, problem: Problem, rng: np.random.Generator) -> Algorithm:
        from flipsafe.algos.common.trust_region import TrustRegionLearner

        return TrustRegionLearner(problem, self, rng)

    def check(self) -> None:
        super().check()
        self.require("kl damping solver_steps fisher_samples", 0, above=True)
