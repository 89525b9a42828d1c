"""Runs side by side: their groups, the tables that the page and the console share, and the sentence on top."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from flipsafe.report.compare.aggregate import Aggregate, aggregate
from flipsafe.report.compare.groups import RunGroup, group_runs, natural_order
from flipsafe.report.compare.runs import Limit, Run, has_own_risk
from flipsafe.report.table import Cell, Row, Table, spread
from flipsafe.report.wording import OUTCOMES, count, figure, number, percent
from flipsafe.risk.bounds import Interval
from flipsafe.risk.measures import Chance


@dataclass
class Comparison:
    """What `flipsafe.compare` returns."""

    runs: list[Run] = field(repr=False)
    out: Path
    left_out: dict[str, str] = field(default_factory=dict)  # why a run is in no table, by its folder

    @classmethod
    def ordered(cls, runs: list[Run], out: Path, left_out: dict[str, str]) -> "Comparison":
        """With the runs in the order of their tasks, configurations and seeds."""
        groups = sorted(group_runs(runs), key=lambda group: (natural_order(group.task), natural_order(group.label)))
        runs = [run for group in groups for run in sorted(group.runs, key=lambda run: natural_order(str(run.seed)))]
        return cls(runs, out, left_out)

    @cached_property
    def groups(self) -> list[RunGroup]:
        return group_runs(self.runs)

    @cached_property
    def aggregate(self) -> Aggregate | None:
        return aggregate(self.groups)

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(run.task for run in self.runs))

    @property
    def backends(self) -> str:
        """Where the figures were measured, in words."""
        return " and ".join(sorted({run.settings["backend"] for run in self.runs})) + " back end"

    @property
    def seeded(self) -> bool:
        return len(self.groups) < len(self.runs)

    @property
    def tone(self) -> str:
        tones = {OUTCOMES[run.outcome].tone for run in self.runs} | ({"unsure"} if self.left_out else set())
        return tones.pop() if len(tones) == 1 else "unsure"

    @property
    def verdict(self) -> str:
        """A count of the runs' own verdicts. An undecided run is never counted as a failed one."""
        counts = Counter(run.outcome for run in self.runs)
        found = [outcome for outcome in OUTCOMES if outcome in counts]
        policies = count(len(self.runs), "policy", "policies")
        if len(found) == 1:
            head = f"{OUTCOMES[found[0]].headline} for {'all ' * (len(self.runs) > 2)}{policies}"
        else:
            head = f"Of {policies}, " + ", ".join(f"{counts[own]:,} {OUTCOMES[own].word}" for own in found)
        sentences = [OUTCOMES[outcome].meaning for outcome in found]
        if measured := [run.within for run in self.runs if run.within is not None]:
            sentences.insert(0, f"the measured risk is within the limit for {sum(measured):,} of {len(measured):,}.")
        if self.left_out:
            sentences.append(f"Left out: {count(len(self.left_out), 'run')}.")
        return f"{head}: {' '.join(sentences)}"

    def group_tables(self) -> dict[str, Table]:
        """For each task, a row per group: the mean over its seeds, with the 95% interval."""
        header = ("configuration", "seeds", *self._figure_names, "within limit")
        tables = {task: Table(header, []) for task in self.tasks}
        for place, group in enumerate(self.groups, 1):
            seeds = len(group.runs)
            within = Cell("" if group.within is None else f"{group.within} of {seeds}")
            if group.within is not None and any(run.outcome != "not checked" for run in group.runs):
                within = within._replace(note=f"{group.proved} proved")
            figures = self._figures(group.returns, group.cost, group.limits)
            name = Cell(group.label, f"group {place}")
            tables[group.task].rows.append(Row([name, Cell(str(seeds)), *figures, within]))
        return tables

    def run_table(self) -> Table:
        """A row per run: the mean over its episodes, with the 95% interval."""
        # The chance of passing a budget has a column of its own, unless it is every run's risk already.
        asked = any(
            run.outcome == "other budget" or (run.budget and run.violation not in [own.interval for own in run.limits])
            for run in self.runs
        )
        budgets, numbers, rows = {run.budget for run in self.runs}, self.group_numbers(), []
        for run in self.runs:
            about = [run.task] * (len(self.tasks) > 1) + [f"group {numbers[id(run)]}", count(run.episodes, "episode")]
            name = Cell(run.name, ", ".join(about), run.folders, "shielded" * run.shielded)
            over = [spread(run.violation, percent)] if asked else []
            if len(budgets) > 1:
                over = [cell._replace(tag=f"budget {run.budget:g}") for cell in over]
            verdict = Cell(OUTCOMES[run.outcome].word, tone=OUTCOMES[run.outcome].tone)
            rows.append(Row([name, *self._figures(run.returns, run.cost, run.limits), *over, verdict]))
        over_header = [Chance(budget=min(budgets)).label if len(budgets) == 1 else "over budget"] if asked else []
        return Table(("policy", *self._figure_names, *over_header, "verdict"), rows)

    def aggregate_table(self) -> Table:
        rows = [
            Row([Cell(s.label), Cell(str(s.runs)), spread(s.returns, "{:.2f}".format), spread(s.within, percent)])
            for s in (self.aggregate.scores if self.aggregate else [])
        ]
        return Table(("configuration", "runs", "normalised return", "runs within limit"), rows)

    def group_numbers(self) -> dict[int, int]:
        """By the `id` of each run."""
        return {id(run): place for place, group in enumerate(self.groups, 1) for run in group.runs}

    @cached_property
    def _figure_names(self) -> list[str]:
        return ["return", "mean cost", *["risk"] * has_own_risk(self.runs), "limit"]

    def _figures(self, returns: Interval, cost: Interval, limits: list[Limit]) -> list[Cell]:
        """The cells of return, cost, risk and limit. Several limits share their cells, a line each."""
        risks = [spread(own.interval, own.format) for own in limits]
        risk, limit = Cell(""), Cell("")
        if len(limits) == 1:
            risk, limit = risks[0], Cell(limits[0].format(limits[0].limit), limits[0].label)
        elif limits:
            pairs = [(own, cell) for own, cell in zip(limits, risks, strict=True) if not math.isnan(own.interval.mean)]
            risk = Cell(
                "\n".join(f"{own.name} {cell.text}" + f" ({cell.note})" * bool(cell.note) for own, cell in pairs)
            )
            names = "\n".join(f"{own.name} {own.format(own.limit)}" for own in limits)
            limit = Cell(names, limits[0].label.removesuffix(f" for {limits[0].name}"))
        return [spread(returns, number), spread(cost, figure), *[risk] * ("risk" in self._figure_names), limit]
