"""The charts of one policy's or one flip's report."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from flipsafe.report.style import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, Sheet
from flipsafe.report.wording import figure, percent
from flipsafe.risk.budget import TOLERANCE, overdrawn
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import Chance, Cost, Risk, Window
from flipsafe.risk.results import Candidate, FlipResult

BINS = 40
MOST_NUMBERED = 15  # among more candidates, only the members and the best single one carry their numbers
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


def frontier(result: FlipResult) -> Sheet:
    """A panel for each limit."""
    singles = result.risk.constraints()
    sheet = Sheet("Return against risk", columns=2)
    for risk in singles:
        caption = f"{risk.part}: limit {risk.format(risk.limit)}" if len(singles) > 1 else ""
        _frontier(sheet.chart(risk.label, "return", caption), result, risk, alone=len(singles) == 1)
    return sheet.finish()


def _frontier(axes: Axes, result: FlipResult, risk: Risk, alone: bool) -> None:
    candidates = result.candidates
    x = np.array([c.evaluation.interval(risk) for c in candidates])
    y = np.array([c.evaluation.returns for c in candidates])
    _crosses(axes, x, y, GREY, marker="o", ms=4, label="candidate")
    if alone:  # under several limits, mixing cannot reach the hull of each
        hull = upper_hull(x[:, 0], y[:, 0])
        axes.plot(*_segments(x[hull, 0], y[hull, 0]), color=INK, lw=1, zorder=1.5, label="best by mixing")
    label = f"limit, {risk.format(risk.limit)}" if alone else "limit"
    axes.axvline(risk.limit, color=RED, ls="--", lw=1.2, label=label)

    members = sorted(result.certificate.weights) if result.certificate else []
    if len(members) == 2:
        axes.plot(*_segments(x[members, 0], y[members, 0]), color=BLUE, lw=2)
    if members:
        axes.plot(x[members, 0], y[members, 0], "o", color=BLUE, ms=6.5, label="in the mixture")
    best = result.best_single
    single = [index for index, c in enumerate(candidates) if c is best]
    if single:
        axes.plot(x[single, 0], y[single, 0], "s", color=GREEN, mfc="none", mew=1.5, ms=11, label="best single")
    if result.validation:
        fresh = result.validation.evaluation
        point = np.array([fresh.interval(risk)]), np.array([fresh.returns])
        _crosses(axes, *point, ORANGE, marker="*", ms=13, mec=INK, mew=0.6, zorder=5, label="the mixture")

    axes.margins(0.08, 0.14)
    right = axes.get_xlim()[1]
    axes.axvspan(risk.limit, 2 * right, color=RED, alpha=0.05, lw=0, zorder=0)
    axes.set_xlim(-0.03 * right, right)
    if 0 < LOG_BEYOND * risk.limit < right:  # the choice is made near the limit, which a linear axis would crush
        linear = 2 * risk.limit
        axes.set_xscale("symlog", linthresh=linear, linscale=max(1, math.log10(right / linear) / 1.5))
        decades = [t for t in LogLocator(numticks=4).tick_values(linear, right) if 2 * linear <= t <= right]
        axes.set(xticks=[0, risk.limit, *decades], xlim=(-0.1 * linear, 1.5 * right))
        axes.set_xlabel(f"{risk.label}, log scale past {risk.format(linear)}")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(lambda value, _: risk.format(value))
    numbered = range(len(candidates)) if len(candidates) <= MOST_NUMBERED else sorted({*members, *single})
    _number(axes, {index + 1: (x[index, 0], y[index, 0]) for index in numbered})


def costs(evaluation: Evaluation, risk: Risk, single: Candidate | None = None) -> Sheet:
    """A histogram of episode cost. The only red line is what `risk` limits: the mean, or episodes past a budget."""
    sheet = Sheet("How much each episode cost")
    axes = sheet.chart("episode cost", "share of episodes")
    samples = [e.columns["cost"] for e in (evaluation, *([single.evaluation] if single else []))]
    budget = next((m.budget for m in evaluation.measures if type(m) is Chance and m.part is None), 0)
    edges = cost_bins(np.concatenate(samples), budget)
    shares = [cost_shares(sample, edges) for sample in samples]

    # Episodes without cost lie at one point, so they get a stem and no bar.
    clean = float((samples[0] <= 0).mean())
    if clean:
        axes.plot([0, 0], [1e-9, clean], color=GREEN, lw=4, solid_capstyle="butt", label=f"no cost: {percent(clean)}")
    if clean < 1:
        axes.stairs(shares[0], edges, fill=True, color=BLUE, alpha=0.75, label=f"some cost: {percent(1 - clean)}")
    if single and shares[1].any():
        axes.stairs(shares[1], edges, color=ORANGE, lw=1.4, label="best single policy")
    axes.axvline(samples[0].mean(), color=INK, lw=1, label=f"mean, {figure(samples[0].mean())}")
    limited = [own for own in risk.constraints() if own.part is None]
    if budget:
        over = percent(float(overdrawn(samples[0], budget).mean()))
        colour = RED if any(getattr(own, "budget", None) == budget for own in limited) else GREY
        _mark(axes, budget, edges[-1], color=colour, label=f"over {budget:g}: {over}")
    for own in limited:
        if type(own) is Cost:
            _mark(axes, own.limit, edges[-1], color=RED, label=f"limit on the mean, {own.format(own.limit)}")

    tallest = max(clean, *(own.max() for own in shares))
    axes.set_ylim(0, 1.05 * tallest)
    if 0.6 < tallest < 1:  # the tail, which is what matters, would not show beside such a bar
        axes.set(yscale="log", ylim=(0.5 / max(map(len, samples)), 1.3), ylabel="share of episodes (log scale)")
        axes.yaxis.set_major_locator(LogLocator(numticks=9))
        axes.yaxis.set_minor_locator(NullLocator())
    right = max(axes.get_xlim()[1], edges[-1])
    axes.set_xlim(-0.025 * right, right)
    axes.yaxis.set_major_formatter(lambda value, _: percent(value))
    return sheet.finish()


def cost_bins(values: np.ndarray, budget: float) -> np.ndarray:
    """Edges from 0 to past the largest value. The budget is one of them, so that no bar straddles it."""
    high = float(values.max())
    width = max(math.ceil(high / BINS), 1) if (values == values.round()).all() else high / BINS
    anchor = min(budget, high) % width
    return np.unique([0, *(anchor + width * np.arange(max(math.ceil((high - anchor) / width), 1) + 1))])


def cost_shares(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share of episodes in each bar. A bar takes in its right edge, as a budget does."""
    bars = np.searchsorted(edges * (1 + TOLERANCE), values[values > 0]) - 1
    return np.bincount(bars, minlength=len(edges) - 1) / len(values)


def windows(evaluation: Evaluation | None, name: str, candidates: Sequence[Candidate] = ()) -> Sheet:
    """Violation probability against mean cost: of each candidate, or else of groups of like episodes."""
    sheet = Sheet("How soon a cost follows a safe moment")
    axes = sheet.chart("mean episode cost", "P(unsafe within T steps)")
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
            _crosses(axes, *point, colour, marker="*", ms=12, mec=INK, mew=0.6, zorder=5)
    if evaluation is not None:
        axes.plot([], [], "*", color="white", mec=INK, mew=0.6, ms=11, label=name)
    for low_high, set_limits in ((axes.get_xlim(), axes.set_xlim), (axes.get_ylim(), axes.set_ylim)):
        set_limits(max(low_high[0], -0.04 * low_high[1]), low_high[1])  # neither can be negative
    axes.yaxis.set_major_formatter(lambda value, _: percent(value))
    return sheet.finish()


def in_view(level: float, top: float) -> bool:
    """A limit far above the data would flatten them."""
    return level <= FARTHEST * top


def _mark(axes: Axes, level: float, top: float, **look: Any) -> None:
    """A dashed upright line. One that is out of view still has its entry in the legend."""
    x = [level if in_view(level, top) else np.nan] * 2
    axes.plot(x, (0, 1), ls="--", lw=1.2, transform=axes.get_xaxis_transform(), **look)


def _by_cost(evaluation: Evaluation) -> list[Evaluation]:
    """The episodes without cost, and the others in groups of about one size."""
    cost = evaluation.columns["cost"]
    edges = np.quantile(cost[cost > 0] if cost.max() > 0 else [0.0], np.arange(1, COST_GROUPS) / COST_GROUPS)
    group = np.searchsorted([0, *edges], cost)
    parts = ({name: column[group == g] for name, column in evaluation.columns.items()} for g in np.unique(group))
    return [Evaluation(columns, evaluation.measures) for columns in parts]


def _crosses(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, **marker: Any) -> None:
    """Points with their intervals. The rows of `x` and `y` are (mean, low, high). An unknown end has no arm."""
    x, y = (np.where(np.isfinite(rows), rows, rows[:, :1]) for rows in (x, y))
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
        place = next((other for other in labels if math.dist(*inches([other, point])) < 0.25), point)
        labels.setdefault(place, []).append(str(number))
    for place, numbers in labels.items():
        text = ", ".join(numbers[:3]) + "…" * (len(numbers) > 3)
        axes.annotate(text, place, (7, -14), textcoords="offset points", zorder=6)
