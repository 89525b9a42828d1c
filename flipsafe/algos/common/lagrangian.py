"""Prices each constraint's risk against reward."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from flipsafe.algos.common.batch import Metrics, Problem
from flipsafe.algos.common.constraint import Constraint
from flipsafe.algos.common.multipliers import LARGEST_MULTIPLIER, Multiplier
from flipsafe.state import Stateful

MEMORY = 0.95  # of the advantages' variances, per batch


class Lagrangian(Stateful):
    """Advantages are measured in their usual standard deviations, so the multipliers have no units."""

    saved = ("rules", "variance")

    def __init__(self, problem: Problem, constraints: Sequence[Constraint], rule: Callable[[], Multiplier]) -> None:
        self.constraints = constraints
        self.rules = [rule() for _ in constraints]
        self.multipliers = [0.0 for _ in constraints]
        self.variance = torch.zeros(1 + len(constraints), device=problem.device)

    @property
    def std(self) -> Tensor:
        return self.variance.sqrt().clamp(min=1e-20)

    def update(self, advantages: Tensor, settled: bool = False) -> tuple[Tensor, Tensor]:
        """Takes (B, 1 + m) centred advantages. Gives them standardised, and the (m,) multipliers."""
        self.multipliers = [
            min(max(rule.update(constraint, LARGEST_MULTIPLIER), 0.0), LARGEST_MULTIPLIER)
            for rule, constraint in zip(self.rules, self.constraints, strict=True)
        ]
        for rule, constraint, multiplier in zip(self.rules, self.constraints, self.multipliers, strict=True):
            if constraint.gives_up(multiplier >= LARGEST_MULTIPLIER):
                rule.unwind()
        keep = MEMORY * (self.variance > 0)
        old, new = self.variance, keep * self.variance + (1 - keep) * advantages.square().mean(0)
        # A fall widens the reward's deviation, and so shrinks its advantages beside the risk's. The policy would
        # then learn less from the next fall. Once settled, that ratio may not rise.
        risk_old, risk_new = old[1:].sum(), new[1:].sum()
        if not (settled and 0 < old[0] * risk_new < new[0] * risk_old):
            self.variance = new
        return advantages / self.std, advantages.new_tensor(self.multipliers)

    def metrics(self) -> Metrics:
        return {c.tag("policy/multiplier"): x for c, x in zip(self.constraints, self.multipliers, strict=True)}

    def warning(self) -> str:
        capped = [
            f"The multiplier of {c.risk.label} ended at its cap of {multiplier:g}: the limit may be out of reach."
            if multiplier >= LARGEST_MULTIPLIER and c.slow > c.risk.limit
            else ""
            for c, multiplier in zip(self.constraints, self.multipliers, strict=True)
        ]
        return " ".join(filter(None, (c.warning() or text for c, text in zip(self.constraints, capped, strict=True))))
