"""Sets a shield's threshold to the user's limit."""

from dataclasses import replace

from flipsafe.algos import Assured
from flipsafe.conf.schema import TrainConfig
from flipsafe.policies.shielded import Shielded
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.seeds import Stream, stream

FACTOR = 2.0
STRICTER, LAXER = 5, 5  # the most steps in each direction
# Far stricter than the final evaluation's 2.5%, which should then pass on episodes of its own.
ALPHA = 1e-3


def calibrate(policy: Shielded, evaluator: Evaluator, config: TrainConfig) -> Shielded:
    """Walk from the training threshold: up while that earns more within the limit, or down until within it.

    If no threshold is shown to be within the limit, the one with the lowest risk is kept.
    """
    tried: dict[float, tuple[float, float]] = {}

    def measure(threshold: float) -> tuple[float, float]:
        shielded = replace(policy, threshold=threshold)
        evaluation = evaluator.play(
            shielded, int(config.episodes or 0), stream(config.seed, Stream.CALIBRATION, len(tried))
        )
        tried[threshold] = (max(evaluation.excess_bound(config.risk, ALPHA), 0), -evaluation.returns.mean)
        return tried[threshold]

    threshold = policy.threshold
    best = measure(threshold)
    within = best[0] == 0
    if within and isinstance(config.algo, Assured):
        return policy  # it stands for the almost-sure constraint, so it never spends a limit's slack
    for _ in range(LAXER if within else STRICTER):
        threshold = min(threshold * FACTOR, 1.0) if within else threshold / FACTOR
        result = measure(threshold)
        if (result >= best or threshold == 1) if within else result[0] == 0:
            break
        best = result
    return replace(policy, threshold=min(tried, key=tried.__getitem__))
