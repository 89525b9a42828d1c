"""Several policies side by side. Runs that differ only in their seed form a group."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flipsafe.risk.bounds import Interval
from flipsafe.risk.measures import Cost, Risk
from flipsafe.risk.results import PolicyResult

POINTS = 200  # of a learning curve
FORMULA_STARTS = ("=", "+", "-", "@")
VERDICTS = {"met": "met", "not shown": "not shown", "broken": "NOT met"}


class History(NamedTuple):
    """How a policy came about. A policy file has no settings, and a mixture no metrics."""

    settings: dict[str, Any]  # without the seed, and whatever else cannot bear on the result
    metrics: list[dict[str, float]]


@dataclass
class RunGroup:
    number: int
    label: str
    results: list[PolicyResult]
    histories: list[History]

    def curve(self, metric: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Steps that all the runs cover, and a row of values for each run."""
        logs = [[(row["steps"], row[metric]) for row in h.metrics if metric in row] for h in self.histories]
        runs = [np.transpose(log) for log in logs if log]
        if not runs:
            return None
        first, last = max(run[0, 0] for run in runs), min(run[0, -1] for run in runs)
        if first > last:
            return None
        steps = np.unique(np.linspace(first, last, POINTS))
        return steps, np.array([np.interp(steps, *run) for run in runs])

    def cells(self) -> list[str]:
        """The mean over the runs, and their range."""
        risk, figures = self.results[0].risk, np.array([_intervals(result) for result in self.results])[:, :, 0]
        cells = _cells([Interval(x.mean(), x.min(), x.max()) for x in figures.T], risk)
        met = f"{sum(result.met for result in self.results)} of {len(self.results)}"
        return [f"{self.number}: {self.label}", *cells, _limit(self.results[0]), met]


@dataclass
class Comparison:
    results: list[PolicyResult]
    histories: list[History]
    out: Path
    linked: bool = False  # whether each policy has a page of its own

    header = ("return", "mean cost", "risk", "limit", "verdict")

    @cached_property
    def groups(self) -> list[RunGroup]:
        members: dict[str | int, list[int]] = {}
        for index, history in enumerate(self.histories):
            members.setdefault(repr(sorted(history.settings.items())) if history.settings else index, []).append(index)
        known = [history.settings for history in self.histories if history.settings]
        return [
            RunGroup(
                number,
                _label(self.histories[own[0]].settings, known) or self.results[own[0]].checkpoint,
                [self.results[index] for index in own],
                [self.histories[index] for index in own],
            )
            for number, own in enumerate(members.values(), 1)
        ]

    def group_of(self, result: PolicyResult) -> int:
        return next(group.number for group in self.groups if any(result is own for own in group.results))

    @property
    def seeded(self) -> bool:
        return len(self.groups) < len(self.results)

    @property
    def met(self) -> bool:
        return all(result.met for result in self.results)

    @property
    def verdict(self) -> str:
        met, episodes = sum(result.met for result in self.results), len(self.results[0].evaluation)
        return f"Limit met by {met} of {len(self.results)} policies, over {episodes:,} fresh episodes each."

    @cached_property
    def rows(self) -> list[list[str]]:
        """A row of text for each policy, with 95% intervals."""
        return [[r.checkpoint, *_cells(_intervals(r), r.risk), _limit(r), _verdict(r)] for r in self.results]

    def spreadsheet(self) -> bytes:
        figures = [f"{name}{end}" for name in ("return", "cost", "risk") for end in ("", "_low", "_high")]
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["checkpoint", "task", "group", "episodes", *figures, "measure", "limit", "verdict"])
        for r in self.results:
            values = [float(x) if math.isfinite(x) else "" for interval in _intervals(r) for x in interval]
            start = [_inert(r.checkpoint), _inert(r.task), self.group_of(r), len(r.evaluation)]
            writer.writerow([*start, *values, r.risk.label, r.risk.limit, _verdict(r)])
        return text.getvalue().encode("utf-8-sig", "backslashreplace")  # the mark tells Excel the encoding


def spread(interval: Interval, show: Callable[[float], str]) -> str:
    """A value, and its ends on a second line. What is not known is left out."""
    mean, low, high = interval
    if not math.isfinite(mean):
        return ""
    return f"{show(mean)}\n{show(low)} to {show(high)}" if low < high else show(mean)


def _intervals(result: PolicyResult) -> list[Interval]:
    evaluation = result.evaluation
    risk = evaluation.interval(result.risk) if result.judged else Interval(np.nan, np.nan, np.nan)
    return [evaluation.returns, evaluation.interval(Cost()), risk]


def _cells(intervals: Sequence[Interval], risk: Risk) -> list[str]:
    return list(map(spread, intervals, ("{:.4g}".format, Cost().format, risk.format)))


def _limit(result: PolicyResult) -> str:
    return f"{result.risk.format(result.risk.limit)}\n{result.risk.label}"


def _verdict(result: PolicyResult) -> str:
    return VERDICTS[result.evaluation.verdict(result.risk)] if result.judged else "other budget"


def _label(settings: dict[str, Any], known: Sequence[dict[str, Any]]) -> str:
    """The few settings that best tell these from the others'."""
    if not settings:
        return ""
    keys = sorted(settings, key=lambda key: not key.endswith((".name", ".id", ".limit")))
    flip = "levels" in settings
    peers = [other for other in known if ("levels" in other) == flip]
    firsts = {next((key for key in keys if other.get(key) != settings[key]), None) for other in peers}
    shown = [key for key in keys if key in firsts][:3] or ["algo.name"]
    return "flip " * flip + " ".join(f"{key}={settings.get(key)}" for key in shown)


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
