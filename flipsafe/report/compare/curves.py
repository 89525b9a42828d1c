"""Learning curves with a panel for each task, and the aggregate across tasks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter

from flipsafe.report.compare.aggregate import Aggregate
from flipsafe.report.compare.groups import RunGroup
from flipsafe.report.compare.runs import Limit
from flipsafe.report.plots import in_view
from flipsafe.report.style import CHART, GREY, PALETTE, PANEL, RED, Sheet
from flipsafe.report.wording import percent
from flipsafe.risk.measures import Cost

MOST_PANELS = 48
LOOKS = [{"color": colour, "ls": dashes} for dashes in ("-", "-.", ":") for colour in PALETTE]


def learning_curves(groups: Sequence[RunGroup]) -> dict[str, Sheet]:
    """By the names of their files. The risk has curves of its own if all runs limit one thing, other than mean cost."""
    trained = [group for group in groups if any(run.curves for run in group.runs)]
    limits = [own for group in trained for own in group.runs[0].limits]
    sheets = {
        "return_curve": _curves(trained, "episode/return", "return"),
        "cost_curve": _curves(trained, "episode/cost", Cost().label),
    }
    if len({own.label for own in limits}) == 1 and limits[0].label != Cost().label:
        sheets["risk_curve"] = _curves(trained, "risk/estimate", limits[0].label, limits[0].format)
    return {name: sheet for name, sheet in sheets.items() if sheet}


def _curves(
    groups: Sequence[RunGroup], metric: str, label: str, show: Callable[[float], str] | None = None
) -> Sheet | None:
    """Each group's mean over its runs, and their range. A configuration looks the same in every panel and plot."""
    names = list(dict.fromkeys(group.label for group in groups))
    drawn = [(group, curve) for group in groups if (curve := group.curve(metric))]
    tasks = list(dict.fromkeys(group.task for group, _ in drawn))
    if not tasks:
        return None
    title = f"{label[0].upper()}{label[1:]} in training"
    if len(tasks) > MOST_PANELS:
        title += f": the first {MOST_PANELS} of {len(tasks):,} tasks"
    sheet = Sheet(title, CHART if len(tasks) == 1 else PANEL, 2 if len(tasks) == 4 else 3 if len(tasks) <= 9 else 4)
    for task in tasks[:MOST_PANELS]:
        axes = sheet.chart("simulator steps", label, task if len(groups) > 1 else "")
        limits: list[Limit] = []
        for group, (steps, values) in drawn:
            if group.task == task:
                look = _look(names, group.label)
                axes.plot(steps, values.mean(0), marker="o" if len(steps) == 1 else "", **look)
                if len(values) > 1 and len(names) <= len(LOOKS):
                    axes.fill_between(steps, values.min(0), values.max(0), color=look["color"], alpha=0.16, lw=0)
                limits += [own for own in group.runs[0].limits if own.label == label]
        top = axes.get_ylim()[1]
        for limit in sorted({own.limit for own in limits if in_view(own.limit, top)})[: len(LOOKS)]:
            axes.axhline(limit, color=RED, ls="--", lw=1, label="limit")
        if metric != "episode/return":
            axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])
        if show:
            axes.yaxis.set_major_formatter(lambda value, _: show(value))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return sheet.finish()


def _look(names: list[str], label: str) -> dict[str, Any]:
    index = names.index(label)
    if index >= len(LOOKS):
        return {"color": GREY, "lw": 0.5, "zorder": 1.5, "label": f"{len(names) - len(LOOKS):,} more configurations"}
    # Matplotlib leaves out of a legend what starts with an underscore, as a user's module may.
    return LOOKS[index] | {"lw": 1.3, "label": (" " + label if label.startswith("_") else label) * bool(label)}


def trade_off(found: Aggregate, groups: Sequence[RunGroup]) -> Sheet | None:
    """Each configuration's normalised return against the share of its runs that kept within their limits."""
    names = list(dict.fromkeys(group.label for group in groups))
    scores = [score for score in found.scores if not np.isnan(score.within.mean)]
    if not scores:
        return None
    sheet = Sheet(f"Across {len(found.tasks)} tasks")
    axes = sheet.chart("runs within the limit", "normalised return")
    for score in scores:
        look = _look(names, score.label)
        arms = [np.nan_to_num(np.abs(np.array(x[1:]) - x.mean), posinf=0)[:, None] for x in score[2:]]
        axes.errorbar(score.within.mean, score.returns.mean, *arms, color=look["color"], lw=1)
        marker = {"-": "o", "-.": "s", ":": "^"}.get(look.get("ls", ""), ".")
        axes.plot(score.within.mean, score.returns.mean, marker, color=look["color"], label=look["label"])
    axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
    axes.xaxis.set_major_formatter(lambda value, _: percent(value))
    return sheet.finish()
