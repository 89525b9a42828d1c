"""One score for each configuration across tasks, after Agarwal et al. 2021 (arXiv 2108.13264).

The score is the interquartile mean of normalised returns. Its interval comes from a stratified bootstrap: the tasks
stay fixed, and the seeds of each task are drawn again.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flipsafe.report.compare.groups import RunGroup
from flipsafe.risk.bounds import Interval

RESAMPLES = 2000


class Score(NamedTuple):
    label: str
    runs: int
    returns: Interval  # the interquartile mean of the normalised return
    within: Interval  # the share of runs that were measured within their limits; NaN without limits


class Aggregate(NamedTuple):
    tasks: list[str]
    scores: list[Score]  # the best first
    lacking: list[str]  # configurations that were not run on all of these tasks
    single: bool  # whether some task has just one seed, whose spread the intervals then leave out


def aggregate(groups: Sequence[RunGroup]) -> Aggregate | None:
    """Over the set of tasks that takes in the most groups. None unless some configuration has two tasks."""
    table: dict[str, dict[str, RunGroup]] = defaultdict(dict)
    for group in groups:
        table[group.label][group.task] = group

    def covering(tasks: Sequence[str]) -> list[str]:
        return [label for label, own in table.items() if own.keys() >= set(tasks)]

    choices = dict.fromkeys(tuple(sorted(own)) for own in table.values() if len(own) > 1)
    tasks = max(choices, key=lambda tasks: (len(tasks) * len(covering(tasks)), len(tasks)), default=None)
    if tasks is None:
        return None
    labels = covering(tasks)
    returns = {task: [run.returns.mean for g in groups if g.task == task for run in g.runs] for task in tasks}
    ranges = {task: (min(0, *values), max(values)) for task, values in returns.items()}

    scores = []
    for label in labels:
        own = [table[label][task] for task in tasks]
        normalised = [_normalised(np.array([run.returns.mean for run in g.runs]), *ranges[g.task]) for g in own]
        kept = [np.array([np.nan if run.within is None else run.within for run in g.runs], float) for g in own]
        runs = sum(len(group.runs) for group in own)
        scores.append(Score(label, runs, bootstrap(normalised, trim=0.25), bootstrap(kept, trim=0)))
    scores.sort(key=lambda score: -score.returns.mean)
    single = any(len(table[label][task].runs) == 1 for label in labels for task in tasks)
    return Aggregate(list(tasks), scores, [label for label in table if label not in labels], single)


def bootstrap(strata: Sequence[np.ndarray], trim: float) -> Interval:
    """The trimmed mean of all values, in which each stratum weighs the same, with its 95% percentile interval."""
    weights = np.concatenate([np.full(len(values), 1 / (len(values) * len(strata))) for values in strata])
    estimate = float(trimmed_mean(np.concatenate(strata), weights, trim))
    if all(len(values) == 1 for values in strata):
        return Interval(estimate, -np.inf, np.inf)
    rng = np.random.default_rng(0)  # the same runs always give the same table
    samples = np.hstack([rng.choice(values, (RESAMPLES, len(values))) for values in strata])
    low, high = np.quantile(trimmed_mean(samples, weights, trim), (0.025, 0.975))
    return Interval(estimate, float(low), float(high))


def trimmed_mean(values: np.ndarray, weights: np.ndarray, trim: float) -> np.ndarray:
    """Along the last axis, without the lowest and the highest share `trim` of the weight, which sums to 1."""
    order = values.argsort(-1)
    kept = np.diff(weights[order].cumsum(-1).clip(trim, 1 - trim), prepend=trim)
    return (np.take_along_axis(values, order, -1) * kept).sum(-1) / (1 - 2 * trim)


def _normalised(returns: np.ndarray, low: float, high: float) -> np.ndarray:
    return (returns - low) / (high - low) if high > low else np.ones(len(returns))
