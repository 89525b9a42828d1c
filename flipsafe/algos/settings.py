"""Each algorithm's settings. Plain dataclasses, so that the command line starts without torch."""

from dataclasses import dataclass, field

from flipsafe.components import Component
from flipsafe.errors import FlipsafeError, require, unknown


@dataclass
class AlgoConfig(Component):
    pass


@dataclass
class Learner(AlgoConfig):
    """What every algorithm with a policy network and a critic has."""

    hidden: list[int] = field(default_factory=lambda: [96, 96])
    discount: float = 0.993  # per simulator step
    trace: float | None = None  # GAE's lambda, per simulator step
    critic_lr: float = 2e-3
    critic_passes: int = 2
    minibatch: int = 1024

    def check(self) -> None:
        check_hidden("algo.hidden", self.hidden)
        for key in ("discount", "trace"):
            require(f"algo.{key}", getattr(self, key) or 0, 0, 1)
        for key in ("critic_lr", "critic_passes", "minibatch"):
            require(f"algo.{key}", getattr(self, key), 0, above=True)


@dataclass
class OnPolicy(Learner):
    """What PPO-Lagrangian, CPO and PCPO share. A value left at None is chosen for the task or the risk."""

    cost_discount: float = 0.985
    shaping: float = 4.0  # under risk=chance, the weight of each cost beside that of the overdraft
    charge_falls: bool | None = None  # whether a termination is charged the risk of an average state's future
    initial_std: float = 0.6
    decay: bool = True  # shrink the learning rates and the KL radius as training ends
    margin: float | None = None  # aim this share below the limit, so that fresh episodes can show it is met
    gain: float = 1.0  # on the gap between risk and aim
    integral_gain: float = 5.0  # on the gap summed over training, whose length counts as 1

    def check(self) -> None:
        super().check()
        require("algo.cost_discount", self.cost_discount, 0, 1)
        require("algo.margin", self.margin or 0, 0, 1)
        for key in ("shaping", "gain", "integral_gain"):
            require(f"algo.{key}", getattr(self, key), 0)
        require("algo.initial_std", self.initial_std, 0, above=True)


@dataclass
class PPOLag(OnPolicy):
    name: str = field(init=False, default="ppo_lag")
    lr: float | None = None
    passes: int | None = None
    clip: float = 0.2
    entropy: float | None = None
    derivative_gain: float = 0.0
    kl: float | None = None  # the learning rate gives way while updates move the policy further than this; 0: never
    settle: float | None = None  # the share of training that explores; the rest only refines

    def check(self) -> None:
        super().check()
        for key in ("lr", "passes", "clip"):
            if getattr(self, key) is not None:
                require(f"algo.{key}", getattr(self, key), 0, above=True)
        for key in ("entropy", "derivative_gain", "kl"):
            require(f"algo.{key}", getattr(self, key) or 0, 0)
        if self.settle is not None:
            require("algo.settle", self.settle, 0, 1, above=True)


@dataclass
class TrustRegion(OnPolicy):
    """What CPO and PCPO share."""

    gain: float = 5.0
    integral_gain: float = 100.0
    kl: float = 0.02
    damping: float = 0.03
    solver_steps: int = 8
    fisher_samples: int = 1024

    def check(self) -> None:
        super().check()
        for key in ("kl", "damping", "solver_steps", "fisher_samples"):
            require(f"algo.{key}", getattr(self, key), 0, above=True)


@dataclass
class CPO(TrustRegion):
    name: str = field(init=False, default="cpo")


@dataclass
class PCPO(TrustRegion):
    name: str = field(init=False, default="pcpo")
    projection: str = "kl"

    def check(self) -> None:
        super().check()
        if self.projection not in ("kl", "l2"):
            raise unknown("algo.projection", self.projection, ("kl", "l2"))


@dataclass
class Assured(Learner):
    """Deep assured Q-learning. The `shield` group holds the settings of its barrier."""

    name: str = field(init=False, default="assured")
    trace: float = 0.95
    lr: float = 1e-3
    passes: int = 2
    temperature: float = 0.15  # of the softmax over Q, in units of the targets' spread
    final_temperature: float = 0.03
    wariness: float = 0.2  # the price of an action at the shield's threshold, in the same units

    def check(self) -> None:
        super().check()
        for key in ("lr", "passes", "temperature", "final_temperature"):
            require(f"algo.{key}", getattr(self, key), 0, above=True)
        require("algo.wariness", self.wariness, 0)


@dataclass
class Fixed(AlgoConfig):
    """Leaves the `init` policy as it is, so that only a shield is fitted."""

    name: str = field(init=False, default="fixed")


def check_hidden(key: str, widths: list[int]) -> None:
    if len(widths) > 8:
        raise FlipsafeError(f"{key} has {len(widths)} layers; the most is 8.")
    for width in widths:
        require(key, width, 1, 4096)


ALGORITHMS: dict[str, type[AlgoConfig]] = {kind.name: kind for kind in (PPOLag, CPO, PCPO, Assured, Fixed)}
