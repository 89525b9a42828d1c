"""Runs that differ only in their seed form a group, which is a row of a table and a line of a plot."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flipsafe.report.compare.runs import Limit, Run
from flipsafe.risk.bounds import Interval, student
from flipsafe.risk.evaluation import ALPHA

POINTS = 200  # of a learning curve
METHOD_KEYS = ("task", "checkpoint", "algo.name", "shield.name", "model.name")
# A swept key is what a label should name, not these, whose defaults follow from it.
DERIVED = ("env.num_envs", "rollout", "algo.margin")
NAMES = {
    "ppo_lag": "PPO-Lagrangian",
    "trpo_lag": "TRPO-Lagrangian",
    "sac_lag": "SAC-Lagrangian",
    "saute": "Sauté PPO",
    "assured": "Assured Q-learning",
    "fixed": "Fixed policy",
    **{name: name.upper() for name in ("ppo", "cpo", "pcpo", "focops", "cup", "p3o", "crpo", "gru", "cnn")},
}
PHRASES = {
    "risk.name": "{} risk",
    "risk.limit": "limit {}",
    "steps": "{} steps",
    "backend": "{} back end",
    "actions": "{} actions",
    "job": "evaluated again",
    "limits": "{}",
}


@dataclass
class RunGroup:
    label: str  # the same on every task for one configuration
    runs: list[Run]

    @property
    def task(self) -> str:
        return self.runs[0].task

    @property
    def settings(self) -> dict[str, Any]:
        return self.runs[0].settings

    @property
    def returns(self) -> Interval:
        return over_seeds([run.returns.mean for run in self.runs])

    @property
    def cost(self) -> Interval:
        return over_seeds([run.cost.mean for run in self.runs], least=0)

    @property
    def limits(self) -> list[Limit]:
        """Each limit, with the mean over the seeds of what was measured against it."""
        return [
            own[0]._replace(
                interval=over_seeds([x.interval.mean for x in own], least=0, most=1 if own[0].probability else np.inf)
            )
            for own in zip(*(run.limits for run in self.runs), strict=True)
        ]

    @property
    def within(self) -> int | None:
        """How many seeds were measured within their limits. None if there is no limit to measure against."""
        found = [run.within for run in self.runs]
        return None if None in found else found.count(True)

    @property
    def proved(self) -> int:
        return sum(run.outcome == "met" for run in self.runs)

    def curve(self, metric: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Steps that all the runs cover, and a row of values for each run."""
        logs = [run.curves[metric] for run in self.runs if metric in run.curves]
        if not logs:
            return None
        first, last = max(log[0, 0] for log in logs), min(log[0, -1] for log in logs)
        if first > last:
            return None
        steps = np.unique(np.linspace(first, last, POINTS))
        return steps, np.array([np.interp(steps, *log) for log in logs])


def over_seeds(values: Sequence[float], least: float = -np.inf, most: float = np.inf) -> Interval:
    """Student's interval for the mean, cut to the values that are possible. One seed gives no ends."""
    if len(values) == 1:
        return Interval(values[0], -np.inf, np.inf)
    mean, low, high = student(np.array(values), ALPHA)
    return Interval(mean, max(low, min(least, *values)), min(high, most))


def group_runs(runs: Iterable[Run]) -> list[RunGroup]:
    """The groups, in the order of their first runs."""
    members: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        members[repr(sorted(_identity(run).items()))].append(run)
    labels = _labels([_identity(own[0]) for own in members.values()])
    return [RunGroup(label, own) for label, own in zip(labels, members.values(), strict=True)]


def natural_order(text: str) -> list[str | float]:
    """A sort key that puts "limit 5" before "limit 25"."""
    return [float(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+\.?\d*)", text, flags=re.A))]


def _identity(run: Run) -> dict[str, Any]:
    """An evaluation may have been held to other limits than the run was trained at."""
    return run.settings | {"limits": ", ".join(f"{x.label} at most {x.format(x.limit)}" for x in run.limits)}


def _labels(groups: Sequence[dict[str, Any]]) -> list[str]:
    """The method of each group, and as few of its settings as tell it from the others on the same task."""
    names = _short_names({str(settings.get(key)) for settings in groups for key in ("algo.name", "model.name")})
    methods = [_method(settings, names) for settings in groups]
    keys = [key for key in dict.fromkeys(key for settings in groups for key in settings) if key not in METHOD_KEYS]
    first = ("backend", "risk.name", "risk.limit", "steps")
    keys.sort(key=lambda key: (key == "limits", key in DERIVED, key not in first))

    # Groups with one mark are not yet told apart. A key is shown for a method if it splits any of its marks.
    marks = [(method, settings["task"]) for method, settings in zip(methods, groups, strict=True)]
    telling: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        values = defaultdict(set)
        for mark, settings in zip(marks, groups, strict=True):
            values[mark].add(repr(settings.get(key)))
        if split := {mark[0] for mark, own in values.items() if len(own) > 1}:
            marks = [(m[0], repr((m[1], settings.get(key)))) for m, settings in zip(marks, groups, strict=True)]
            for method in split:
                telling[method].append(key)
    return [
        ", ".join([method, *(_phrase(key, settings[key]) for key in telling[method] if key in settings)])
        for method, settings in zip(methods, groups, strict=True)
    ]


def _short_names(names: set[str]) -> dict[str, str]:
    """As a paper would print them: a user's class without its module, unless it could be taken for another."""
    classes = {name: name.partition(":")[2] for name in names if ":" in name}
    taken = Counter([*NAMES.values(), *classes.values()])
    return NAMES | {name: short for name, short in classes.items() if taken[short] == 1}


def _method(settings: dict[str, Any], names: dict[str, str]) -> str:
    off = " (shield off)" * (settings.get("shield.name") == "off")
    if "algo.name" not in settings:
        return f"{settings.get('checkpoint', 'policy')}{off}"
    algo, model = str(settings["algo.name"]), settings.get("model.name", "mlp")
    name = names.get(algo, algo)
    if model != "mlp":
        name += f" ({names.get(model, model)})"
    if off or (settings.get("shield.name", "none") != "none" and algo != "assured"):
        name += off or " + shield"
    return f"Mixture of {name}" if "levels" in settings else name


def _phrase(key: str, value: Any) -> str:
    if key == "steps" and isinstance(value, int | float) and value >= 1000:
        value = f"{value / 1e6:.12g}M" if value >= 1e6 else f"{value / 1e3:.12g}k"
    elif isinstance(value, float):
        value = f"{value:.12g}"
    if key in PHRASES:
        return PHRASES[key].format(value)
    return f"{key.removeprefix('algo.').removeprefix('env.').removeprefix('risk.').replace('.', ' ')} {value}"
