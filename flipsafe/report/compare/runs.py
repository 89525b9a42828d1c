"""What a comparison knows of one run: its settings, its stored evaluation and its learning curves."""

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flipsafe.errors import FlipsafeError
from flipsafe.report import console
from flipsafe.report.wording import figure
from flipsafe.risk.bounds import Interval
from flipsafe.risk.measures import Cost
from flipsafe.risk.results import PolicyResult
from flipsafe.storage.files import read_json
from flipsafe.storage.identity import IDENTITY, START_PARTS, Identity
from flipsafe.storage.metrics import METRICS, read_metrics
from flipsafe.storage.run_files import FREE
from flipsafe.storage.settings import ALWAYS_FREE, stored_config

CURVES = ("episode/return", "episode/cost", "risk/estimate")
# Runs that differ only in these are repeats of one experiment.
IGNORED = ALWAYS_FREE | (FREE - {"steps"}) | {"seed", "max_episodes", "launcher", "address"}


class History(NamedTuple):
    """How a policy came about. A policy file has no settings, and a mixture no curves."""

    settings: dict[str, Any]  # by dotted key
    curves: dict[str, np.ndarray]  # by metric: a row of steps and a row of values


class Limit(NamedTuple):
    """One limit of a run, and what was measured against it."""

    name: str | None  # of the cost, if it is a named one
    label: str
    probability: bool
    limit: float
    interval: Interval

    def format(self, value: float) -> str:
        return figure(value, self.probability)

    @property
    def used(self) -> float:
        """The measured risk as a share of the limit."""
        mean = self.interval.mean
        return mean / self.limit if self.limit else math.inf if mean > 0 else mean


@dataclass
class Run:
    name: str
    seed: int | None
    settings: dict[str, Any]  # those that bear on the result, with `task`, `backend` and `actions` as evaluated
    episodes: int
    returns: Interval
    cost: Interval
    budget: float
    violation: Interval  # P(episode cost > budget)
    limits: list[Limit]
    outcome: str  # as the evaluation decided it
    curves: dict[str, np.ndarray] = field(repr=False)
    folders: tuple[Path, ...] = ()  # where a page about it may lie, the best first
    shielded: bool = False

    @classmethod
    def of(cls, name: str, summary: dict[str, Any], history: History, *folders: Path) -> "Run":
        """`summary` is the content of an evaluation.json."""
        settings = {key: x for key, x in history.settings.items() if _bears(key) and x not in (None, [])}
        limits = [
            Limit(own["name"], str(own["label"]), own["probability"], float(own["limit"]), _interval(own))
            for own in summary["limits"]
        ]
        if settings.get("risk.name") == "none" or any(own.name for own in limits):
            settings.pop("risk.limit", None)  # it is in every config, but limits nothing here
        if summary.get("threshold") == "off":
            settings = (settings or {"checkpoint": name}) | {"shield.name": "off"}
        evaluated = {key: str(summary[key]) for key in ("task", "backend", "actions")}
        return cls(
            name=name,
            seed=history.settings.get("seed"),
            settings=evaluated | (settings or {"checkpoint": name}),
            episodes=int(summary["episodes"]),
            returns=_interval(summary["return"]),
            cost=_interval(summary["cost"]),
            budget=float(summary["budget"] or 0),
            violation=_interval(summary["violation"]),
            limits=limits,
            outcome=str(summary["outcome"]),
            curves=history.curves,
            folders=folders,
            shielded=settings.get("shield.name", "none") not in ("none", "off"),
        )

    @classmethod
    def of_result(cls, result: PolicyResult, folder: Path) -> "Run":
        """A fresh evaluation, with the history in `folder`."""
        run = cls.of(result.checkpoint, result.summary(), read_history(folder), result.out, folder)
        if not result.judged:
            unknown = Interval(math.nan, -math.inf, math.inf)
            run.limits = [Limit(c.part, c.label, c.probability, c.limit, unknown) for c in result.risk.constraints()]
        return replace(run, shielded=result.shielded)

    @property
    def task(self) -> str:
        return self.settings["task"]

    @property
    def within(self) -> bool | None:
        """Whether each measured risk lies within its limit, which is less than a proof. None if there is none."""
        if not self.limits or any(math.isnan(own.interval.mean) for own in self.limits):
            return None
        return all(own.interval.mean <= own.limit for own in self.limits)


def has_own_risk(runs: Iterable[Run]) -> bool:
    """Whether a table needs a column for the risk, beside that of the mean cost."""
    return any(own.label != Cost().label for run in runs for own in run.limits)


def read_history(folder: Path) -> History:
    """The settings and curves of a folder. Damage to them costs a curve, and not the evaluation."""
    settings: dict[str, Any] = {}
    try:
        settings = stored_config(folder)
        if settings and (folder / IDENTITY).exists():
            # Runs of an environment or algorithm that the user has edited in between are not seeds of one group.
            parts = read_json(folder / IDENTITY, keys=["parts"])["parts"]
            code = Identity(
                parts={name: digest for name, digest in parts.items() if not name.startswith(START_PARTS)}
            ).suffix
            settings["code"] = code.removeprefix("-") or None
        rows = read_metrics(folder) if (folder / METRICS).exists() else []
    except (FlipsafeError, ValueError, csv.Error):
        console.say(f"{folder} has no learning curve: its settings or its {METRICS} are damaged.", "yellow")
        rows = []
    logs = {
        metric: [
            (row["steps"], row[metric]) for row in rows if "steps" in row and math.isfinite(row.get(metric, np.nan))
        ]
        for metric in CURVES
    }
    return History(settings, {metric: np.array(log).T for metric, log in logs.items() if log})


def _bears(key: str) -> bool:
    return key not in IGNORED and key.partition(".")[0] not in IGNORED


def _interval(stored: dict[str, Any]) -> Interval:
    unknown = {"mean": math.nan, "low": -math.inf, "high": math.inf}
    return Interval(*(missing if stored[key] is None else float(stored[key]) for key, missing in unknown.items()))
