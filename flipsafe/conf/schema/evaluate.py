"""The keys of `flipsafe evaluate`."""

from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from flipsafe.conf.schema.job import MOST_EPISODES, JobConfig
from flipsafe.errors import FlipsafeError, require, require_count, unknown
from flipsafe.risk.measures import NoRisk, NotImported, Risk


@dataclass
class EvaluateConfig(JobConfig):
    checkpoint: Any = None  # a run's or sweep's folder, checkpoints/, a policy or ONNX file, a function; or a list
    episodes: float | None = None  # by default, as many as decide the verdict
    budget: float | None = None  # of the violation probability; by default the checkpoint's, else 0
    actions: str = "sampled"  # or mean
    video: bool = False
    risk: Any = None  # a measure to judge by in place of the checkpoint's, or a dict of keys to change in that one
    threshold: Any = None  # of the policy's shield: a number, off, or calibrate to set it to the limit
    model: Any = None  # your own network's class, for a policy that has one
    functions: list[Any] = field(default_factory=list)  # for a mixture that has functions among its members
    callbacks: list[Any] = field(default_factory=list)  # as for `train`; `on_evaluation` follows each policy

    def check(self) -> None:
        super().check()
        if not (callable(self.checkpoint) or self.checkpoint):
            raise FlipsafeError("Name what to evaluate: checkpoint=<run folder, policy file or my_module:act>.")
        require_count("episodes", self.episodes, MOST_EPISODES)
        if self.budget is not None:
            require("budget", self.budget, 0)
        if self.actions not in ("sampled", "mean"):
            raise unknown("value of actions", self.actions, ("sampled", "mean"))
        if not isinstance(self.risk, Risk | dict | None):
            raise FlipsafeError(f"risk must be a measure such as flipsafe.Chance(0.1), not {self.risk!r}.")
        if isinstance(self.threshold, Real) and not isinstance(self.threshold, bool):
            require("threshold", float(self.threshold), 0, 1, above=True)
        elif self.threshold not in (None, "off", False, "calibrate"):  # in a YAML file, off is read as false
            raise FlipsafeError(f"threshold={self.threshold} must be a number above 0 and up to 1, off or calibrate.")

    def risk_for(self, stored: Risk) -> Risk:
        """The measure to judge a policy by, given the one that it was made for."""
        risk = self.risk if isinstance(self.risk, Risk) else _changed(stored, self.risk) if self.risk else stored
        risk.check()
        return risk


def _changed(stored: Risk, changes: dict[str, Any]) -> Risk:
    if isinstance(stored, NotImported):
        raise FlipsafeError(
            f"A stored file may not choose code to run. If you trust its measure, use: {stored.arguments(**changes)}"
        )
    if isinstance(stored, NoRisk):
        raise FlipsafeError("The policy was trained with risk=none, so name a measure too, such as risk=cost.")
    keys = [key.name for key in fields(stored) if key.init]
    for key, value in changes.items():
        if key not in keys:
            raise unknown(f"key of risk={stored.name}", f"risk.{key}", [f"risk.{key}" for key in keys])
        values = value.values() if key == "limits" and isinstance(value, dict) else [value]
        if isinstance(value, dict) != (key == "limits") or not all(isinstance(x, Real) for x in values):
            raise FlipsafeError(
                f"risk.{key}={value} must be {'a number for each name' if key == 'limits' else 'a number'}."
            )
    # A limit on the total takes the place of stored limits on named costs.
    if "limit" in changes:
        stored = replace(stored, limits={})
    return replace(stored, **changes)
