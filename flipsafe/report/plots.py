"""The charts of a report."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from flipsafe.report.comparison import RunGroup
from flipsafe.report.style import BLUE, FULL, GREEN, GREY, INK, ORANGE, PALETTE, PURPLE, RED, chart, finish
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import Chance, Cost, Risk, Window
from flipsafe.risk.results import Candidate, FlipResult

BINS = 40
MOST_NUMBERED = 15  # among more candidates, only the pair and the best single one carry their numbers
LOG_BEYOND = 12  # times the limit: a frontier that reaches further gets a log scale
COST_GROUPS = 8
FARTHEST = 5  # a limit is drawn up to so many times the largest value
HORIZONS = {3: BLUE, 10: GREEN, 30: PURPLE}


def upper_hull(risks: np.ndarray, returns: np.ndarray) -> list[int]:
    """The corners of the best return that mixing gives at each risk, from the safest to the richest."""
    hull: list[int] = []
    for c in np.lexsort((-returns, risks)).tolist():
        if hull and returns[c] <= returns[hull[-1]]:
            continue
        while len(hull) > 1:
            a, b = hull[-2:]
            if (returns[b] - returns[a]) * (risks[c] - risks[a]) > (returns[c] - returns[a]) * (risks[b] - risks[a]):
                break
            hull.pop()
        hull.append(c)
    return hull


def frontier(result: FlipResult) -> Figure:
    risk, candidates = result.risk, result.candidates
    axes = chart("Return against risk", risk.label, "return", FULL, 4.8)
    x = np.array([c.evaluation.interval(risk) for c in candidates])
    y = np.array([c.evaluation.returns for c in candidates])
    _crosses(axes, x, y, GREY, marker="o", ms=5, label="candidate")
    hull = upper_hull(x[:, 0], y[:, 0])
    axes.plot(*_segments(x[hull, 0], y[hull, 0]), color=INK, lw=1.2, zorder=1.5, label="hull")
    axes.axvline(risk.limit, color=RED, ls="--", lw=1.2, label=f"limit, {risk.format(risk.limit)}")

    pair = sorted(result.certificate.weights) if result.certificate else []
    if pair:
        label = "chosen pair" if len(pair) == 2 else "chosen"
        axes.plot(*_segments(x[pair, 0], y[pair, 0]), color=BLUE, lw=2.2)
        axes.plot(x[pair, 0], y[pair, 0], "o", color=BLUE, ms=8, label=label)
    best = result.best_single
    single = [index for index, c in enumerate(candidates) if c is best]
    if single:
        axes.plot(x[single, 0], y[single, 0], "s", color=GREEN, mfc="none", mew=1.8, ms=14, label="best single policy")
    if result.validation:
        fresh = result.validation.evaluation
        point = np.array([fresh.interval(risk)]), np.array([fresh.returns])
        _crosses(axes, *point, ORANGE, marker="*", ms=18, mec=INK, mew=0.7, zorder=5, label="mixture, fresh episodes")

    axes.margins(0.04, 0.1)
    right = axes.get_xlim()[1]
    axes.axvspan(risk.limit, 2 * right, color=RED, alpha=0.05, lw=0, zorder=0)
    axes.set_xlim(-0.025 * right, right)
    if 0 < LOG_BEYOND * risk.limit < right:  # the choice is made near the limit, which a linear axis would crush
        linear = 2 * risk.limit
        axes.set_xscale("symlog", linthresh=linear)
        ticks = [0, risk.limit]
        ticks += [t for t in LogLocator(subs=(1, 3), numticks=9).tick_values(linear, right) if linear <= t <= right]
        axes.set(xticks=ticks, xlim=(-0.1 * linear, 1.1 * right))
        axes.set_xlabel(f"{risk.label} (log scale beyond {risk.format(linear)})")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(lambda value, _: risk.format(value))
    numbered = range(len(candidates)) if len(candidates) <= MOST_NUMBERED else sorted({*pair, *single})
    _number(axes, {index + 1: (x[index, 0], y[index, 0]) for index in numbered})
    return finish(axes)


def costs(evaluation: Evaluation, name: str, single: Candidate | None = None) -> Figure:
    """A histogram of episode cost. No bar straddles the budget."""
    axes = chart("Distribution of episode cost", "episode cost", "share of episodes", legend_rows=1 + bool(single))
    samples = [e.columns["cost"] for e in (evaluation, *([single.evaluation] if single else []))]
    (chance,) = (measure for measure in evaluation.measures if isinstance(measure, Chance))
    edges, parting = cost_bins(np.concatenate(samples), chance.budget)
    # Each bar takes in its right edge, as the budget does.
    shares = [np.histogram(-sample, -edges[::-1])[0][::-1] / len(sample) for sample in samples]
    axes.stairs(shares[0], edges, fill=True, color=BLUE, alpha=0.75, label=name)
    if single:
        axes.stairs(shares[1], edges, color=GREEN, lw=1.4, label="best single policy")
    axes.axvline(samples[0].mean(), color=INK, lw=1.2, label=f"mean, {samples[0].mean():.3g}")
    over = chance.format(evaluation.mean(chance))
    line = [parting] * 2 if _in_view(parting, edges[-1]) else [np.nan] * 2
    label = f"{over} over {chance.budget:g}"
    axes.plot(line, (0, 1), color=RED, ls="--", lw=1.2, transform=axes.get_xaxis_transform(), label=label)
    if 0.6 < shares[0].max() < 1:  # the tail, which is what matters, would not show beside such a bar
        axes.set(yscale="log", ylim=(0.5 / max(map(len, samples)), 1.3), ylabel="share of episodes (log scale)")
        axes.yaxis.set_major_locator(LogLocator(numticks=9))
        axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(_percent)
    return finish(axes, 2 if single else 3)


def cost_bins(values: np.ndarray, budget: float) -> tuple[np.ndarray, float]:
    """Edges that cover the values, in step with the line that parts those within the budget from those over it."""
    low, high = min(values.min(), 0), max(values.max(), 0)
    if (values == values.round()).all():
        high = max(high, 5)
        width, parting = math.ceil((high - low) / BINS), math.floor(budget) + 0.5
        anchor = min(parting, high + 0.5)
    else:
        width, parting, anchor = (high - low) / BINS, budget, min(budget, high)
    first, last = math.ceil((low - anchor) / width) - 1, math.floor((high - anchor) / width) + 1
    return anchor + width * np.arange(first, last + 1), parting


def windows(evaluation: Evaluation | None, name: str, candidates: Sequence[Candidate] = ()) -> Figure:
    """Violation probability against mean cost: of each candidate, or else of groups of like episodes."""
    axes = chart("Violation within T steps", "mean episode cost", "P(unsafe within T steps)")
    if candidates:
        parts = [candidate.evaluation for candidate in candidates]
    else:
        assert evaluation is not None
        parts = _by_cost(evaluation)
    x = np.array([part.mean(Cost()) for part in parts])
    order = x.argsort()
    for horizon, colour in HORIZONS.items():
        window = Window(horizon=horizon)
        y = np.array([part.mean(window) for part in parts])
        joined = "-" if len(parts) <= MOST_NUMBERED else "none"
        axes.plot(x[order], y[order], marker="o", ls=joined, ms=4, lw=1, color=colour, label=f"T = {horizon}")
        if evaluation is not None:
            point = np.array([evaluation.interval(Cost())]), np.array([evaluation.interval(window)])
            _crosses(axes, *point, colour, marker="*", ms=13, mec=INK, mew=0.6, zorder=5)
    if evaluation is not None:
        axes.plot([], [], "*", color="white", mec=INK, mew=0.6, ms=11, label=name)
    axes.yaxis.set_major_formatter(_percent)
    return finish(axes)


def curves(groups: Sequence[RunGroup], metric: str, label: str, risk: Risk | None = None) -> Figure:
    """Each group's mean over its runs, and their range. `risk` is the measure that `metric` estimates."""
    drawn = [(group, curve) for group in groups if (curve := group.curve(metric))]
    named = len(drawn) <= len(PALETTE) and len(groups) > 1
    title = f"{label[0].upper()}{label[1:]} in training"
    axes = chart(title, "simulator steps", label, legend_rows=named * len(drawn))
    for index, (group, (steps, values)) in enumerate(drawn):
        colour, mean = PALETTE[index % len(PALETTE)], values.mean(0)
        text = f"{group.number}: {group.label}"
        text = text if len(text) <= 64 else f"{text[:63]}…"
        axes.plot(steps, mean, color=colour, lw=1.4, marker="o" if len(steps) == 1 else "", label=named * text)
        if len(values) > 1:
            axes.fill_between(steps, values.min(0), values.max(0), color=colour, alpha=0.18, lw=0)
        if len(drawn) > len(PALETTE):
            axes.text(steps[-1], mean[-1], f" {group.number}", color=colour, va="center", size=8)
    if risk:
        top = axes.get_ylim()[1]
        for limit in {group.results[0].risk.limit for group, _ in drawn}:
            if _in_view(limit, top):
                axes.axhline(limit, color=GREY, ls="--", lw=1)
        axes.yaxis.set_major_formatter(lambda value, _: risk.format(value))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return finish(axes, 1)


def _by_cost(evaluation: Evaluation) -> list[Evaluation]:
    """The episodes without cost, and the others in groups of about one size."""
    cost = evaluation.columns["cost"]
    edges = np.quantile(cost[cost > 0] if cost.max() > 0 else [0.0], np.arange(1, COST_GROUPS) / COST_GROUPS)
    group = np.searchsorted([0, *edges], cost)
    return [
        Evaluation({name: column[group == g] for name, column in evaluation.columns.items()}, evaluation.measures)
        for g in np.unique(group)
    ]


def _crosses(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, **marker: Any) -> None:
    """Points with their intervals. The rows of `x` and `y` are (mean, low, high)."""
    gap = np.full(len(x), np.nan)
    across = np.column_stack([x[:, 1], x[:, 2], gap, x[:, 0], x[:, 0], gap]).ravel()
    up = np.column_stack([y[:, 0], y[:, 0], gap, y[:, 1], y[:, 2], gap]).ravel()
    axes.plot(across, up, color=colour, lw=1, alpha=0.8 if len(x) <= MOST_NUMBERED else 0.35)
    axes.plot(x[:, 0], y[:, 0], ls="none", color=colour, **marker)


def _segments(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Many points along a polyline, which must bend on a log scale."""
    along = np.linspace(0, len(x) - 1, 200 * len(x) - 199)
    return [np.interp(along, np.arange(len(x)), values) for values in (x, y)]


def _number(axes: Axes, points: dict[int, tuple[float, float]]) -> None:
    """Label the points. Those that lie too near to tell apart share a label."""
    inches = (axes.transData + axes.figure.dpi_scale_trans.inverted()).transform
    labels: dict[tuple[float, float], list[str]] = {}
    for number, point in points.items():
        place = next((other for other in labels if math.dist(*inches([other, point])) < 0.2), point)
        labels.setdefault(place, []).append(str(number))
    for place, numbers in labels.items():
        axes.annotate(", ".join(numbers), place, (9, -16), textcoords="offset points", zorder=6)


def _in_view(level: float, top: float) -> bool:
    """A limit far above the data would flatten them."""
    return level <= FARTHEST * top


def _percent(value: float, _: float) -> str:
    return f"{100 * value:g}%"
