"""A risk measure of your own: the mean cost of the worst episodes, or conditional value at risk.

    flipsafe train risk=cvar:CVaR risk.share=0.1 risk.budget=30 risk.limit=50

For any threshold t, the mean of the worst `share` of episode costs C is at most t + E[max(C - t, 0)] / share
(Rockafellar and Uryasev, 2000). So whatever t is, a limit on the right side is a limit on the CVaR. The two are
equal when t is the cost that just that share of the episodes exceed.
"""

from dataclasses import dataclass

import numpy as np

from flipsafe import Extent, FlipsafeError, History, Risk


@dataclass
class CVaR(Risk):
    limit: float = 50.0
    share: float = 0.1
    budget: float = 30.0  # the threshold t. Under this name, the policy sees how much of it is left

    timed = True  # the more of an episode is left, the likelier it is to pass the threshold

    @property
    def title(self) -> str:
        return f"CVaR bound of the worst {100 * self.share:g}% of episodes"

    def charge(self, history: History) -> np.ndarray:
        """t on the first step, and then whatever each step adds to the cost above t."""
        above = np.maximum(history.spent_after, self.budget) - np.maximum(history.spent_before, self.budget)
        return self.budget * (history.age == 0) + above / self.share

    def cap(self, extent: Extent) -> float:
        return self.budget + max(extent.cost - self.budget, 0) / self.share

    def check(self) -> None:
        super().check()
        if not (0 < self.share <= 1 and self.budget >= 0):
            raise FlipsafeError("risk.share must lie in (0, 1], and risk.budget must not be negative.")
