"""Each algorithm's settings. Plain dataclasses, so that the command line starts without torch."""

from dataclasses import dataclass, field

from flipsafe.errors import FlipsafeError, require, unknown


@dataclass
class AlgoConfig:
    name: str = field(init=False, default="")
    hidden: list[int] = field(default_factory=lambda: [96, 96])
    discount: float = 0.99  # per simulator step

    def check(self) -> None:
        check_hidden("algo.hidden", self.hidden)
        require("algo.discount", self.discount, 0, 1)


@dataclass
class OnPolicy(AlgoConfig):
    """What PPO-Lagrangian, CPO and PCPO share."""

    cost_discount: float = 0.985
    trace: float = 0.97  # GAE's lambda, per simulator step
    initial_std: float = 0.6
    critic_lr: float = 1e-3
    critic_passes: int = 2
    minibatch: int = 1024
    decay: bool = True  # shrink the learning rates and the KL radius as training ends
    margin: float = 0.12  # aim this share below the limit, so that fresh episodes can show it is met
    anneal: float = 0.4  # the share of training over which the aim falls from the first risk
    gain: float = 0.5  # on the gap between risk and aim
    integral_gain: float = 0.03

    def check(self) -> None:
        super().check()
        for key in ("cost_discount", "trace", "margin", "anneal"):
            require(f"algo.{key}", getattr(self, key), 0, 1)
        for key in ("initial_std", "critic_lr", "critic_passes", "minibatch"):
            require(f"algo.{key}", getattr(self, key), 0, above=True)
        require("algo.gain", self.gain, 0)
        require("algo.integral_gain", self.integral_gain, 0)


@dataclass
class PPOLag(OnPolicy):
    name: str = field(init=False, default="ppo_lag")
    lr: float = 1e-3
    passes: int = 2
    clip: float = 0.2
    entropy: float = 0.0
    derivative_gain: float = 0.0

    def check(self) -> None:
        super().check()
        for key in ("lr", "passes", "clip"):
            require(f"algo.{key}", getattr(self, key), 0, above=True)
        require("algo.entropy", self.entropy, 0)
        require("algo.derivative_gain", self.derivative_gain, 0)


@dataclass
class TrustRegion(OnPolicy):
    """What CPO and PCPO share."""

    gain: float = 5.0
    integral_gain: float = 0.3
    kl: float = 0.02
    damping: float = 0.03
    solver_steps: int = 10
    fisher_samples: int = 1536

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


def check_hidden(key: str, widths: list[int]) -> None:
    if len(widths) > 8:
        raise FlipsafeError(f"{key} has {len(widths)} layers; the most is 8.")
    for width in widths:
        require(key, width, 1, 4096)


ALGORITHMS: dict[str, type[AlgoConfig]] = {kind.name: kind for kind in (PPOLag, CPO, PCPO)}
