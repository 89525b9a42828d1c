"""Sets a shield's threshold to the user's limit."""

from collections.abc import Callable
from dataclasses import replace

from flipsafe.policies.shielded import Shielded
from flipsafe.risk.evaluation import ALPHA, Evaluation
from flipsafe.risk.measures import Risk

FACTOR = 2.0
STRICTER, LAXER = 5, 5  # the most steps in each direction
# For a fixed number of episodes: far stricter than the final evaluation, which should then pass on as many of its own.
STRICT = 1e-3


def choose_threshold(
    policy: Shielded, risk: Risk, measure: Callable[[Shielded, int], Evaluation], loosen: bool = True
) -> Shielded:
    """Walk from the training threshold: up while that earns more within the limits, or down until within them.

    `measure(policy, n)` plays fresh episodes for the nth try. If no threshold is shown to be within the limits, the
    one with the lowest risk is kept. Without `loosen`, a limit's slack is never spent.
    """
    singles = risk.constraints()
    tried: dict[float, tuple[float, float]] = {}

    def score(threshold: float) -> tuple[float, float]:
        """The lower the better. It begins with 0 within the limits."""
        seen = measure(replace(policy, threshold=threshold), len(tried)).with_guesses()
        within = all(seen.excess_bound(single, ALPHA if seen.sequential else STRICT) <= 0 for single in singles)
        used = max(seen.mean(single) / (single.limit or 1) for single in singles)
        tried[threshold] = (0 if within else 1 + used, -seen.returns.mean)
        return tried[threshold]

    if not singles:
        return policy
    threshold = policy.threshold
    best = score(threshold)
    within = best[0] == 0
    if within and not loosen:
        return policy
    for _ in range(LAXER if within else STRICTER):
        threshold = min(threshold * FACTOR, 1.0) if within else threshold / FACTOR
        result = score(threshold)
        if (result >= best or threshold == 1) if within else result[0] == 0:
            break
        best = result
    return replace(policy, threshold=min(tried, key=tried.__getitem__))
