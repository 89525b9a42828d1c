"""The plots and the summary of the tabular experiments."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from flipsafe.report.style import BLUE, GREY, INK, ORANGE, RED, RULE
from flipsafe.tabular import MDP, TablePolicy
from flipsafe.tabular.examples import MOVES
from flipsafe.tabular.policy import Episodes


def summary(figures: dict) -> str:
    chain, grid, aisle = figures["chain"], figures["grid"], figures["aisle"]
    return "\n".join(
        [
            f"Chain: budget {chain['budget']}, {chain['episodes']:,} episodes each",
            "  P(damage)  constraint    return  worst damage  over budget",
            *(
                f"  {row['damage_probability']:<9g}  {row['constraint']:<12}  {row['mean_return']:6.2f}"
                f"  {row['worst_damage']:12}  {row['over_budget']:11.1%}"
                for row in chain["policies"]
            ),
            "",
            f"Grid: {grid['unsafe_pairs']} of {grid['pairs']} pairs are unsafe, with lag {grid['lag']}",
            f"  {grid['exact_runs']} of {grid['runs']} runs learned the exact barrier, in "
            f"{grid['mean_last_mark']:,.0f} samples on average (bound: {grid['bound_on_mean']:,})",
            "",
            f"Aisle: {aisle['runs']} runs of {aisle['episodes']} episodes",
            "  learner                 wall hits  arrivals in the last 100",
            *(
                f"  {row['learner']:<22}  {row['mean_wall_hits']:9.1f}  {row['arrivals_in_last_100']:24.1%}"
                for row in aisle["learners"]
            ),
        ]
    )


def chain_plot(played: dict[tuple[float, str], Episodes], budget: int) -> Figure:
    """Histograms by constraint: of damage when every step does some, and of both when only some do."""
    figure = _figure(f"The chain: at most {budget} damage in every episode, or only on average", 3.6)
    rare, sure = sorted({chance for chance, _ in played})
    panels = ((sure, "damage"), (rare, "damage"), (rare, "returns"))
    for axes, (chance, field) in zip(figure.subplots(1, 3), panels, strict=True):
        last = 4 * budget if field == "damage" else 6 * budget
        names = [name for p, name in played if p == chance]
        for name, colour, shift in zip(names, (BLUE, ORANGE), (-0.21, 0.21), strict=True):
            values = getattr(played[chance, name], field).astype(int)
            note = f"{(values > budget).mean():.0%} over" if field == "damage" else f"mean {values.mean():.2f}"
            shares = np.bincount(values.clip(max=last), minlength=last + 1) / len(values)
            axes.bar(np.arange(last + 1) + shift, shares, 0.42, color=colour, label=f"{name}: {note}")
        if field == "damage":
            axes.axvspan(budget + 0.5, last + 1, color=RED, alpha=0.08, linewidth=0, zorder=0)
            axes.text((budget + last + 1) / 2, 0.45, "over budget", color=RED, ha="center")
        ticks = range(0, last + 1, budget)
        axes.set_xticks(ticks, [*map(str, ticks[:-1]), f"{last}+"])
        axes.set_xlim(-1, last + 1)
        axes.margins(y=0.05 if field == "damage" else 0.3)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        what = "Damage" if field == "damage" else "Return"
        _style(axes, f"{what}, P(damage) = {chance:g}", f"{what.lower()} in an episode", "episodes")
        axes.legend(frameon=False, fontsize=9, loc="upper right", handlelength=1)
    return figure


def grid_plot(layout: Sequence[str], marked_at: np.ndarray, unsafe: np.ndarray, bound: int) -> Figure:
    """When states and pairs are marked. `marked_at` is (runs, S, A), with 0 for never."""
    figure = _figure("The grid: a small chance of slipping makes every state unsafe", 4.3)
    board, curve = figure.subplots(1, 2, width_ratios=(1, 1.25))
    cells = np.array([list(row) for row in layout])
    whole_state = marked_at.all((0, 2))
    when = np.where(whole_state, marked_at.max(2).mean(0), np.nan).reshape(cells.shape)
    image = board.imshow(when, cmap="YlOrRd_r", vmin=0)
    figure.colorbar(image, ax=board, format=EngFormatter(sep=""), label="samples").outline.set_visible(False)
    board.scatter(*np.argwhere(cells == "O").T[::-1], s=130, color=INK)
    for letter in "SG":
        row, column = np.argwhere(cells == letter)[0]
        board.text(column, row, letter, ha="center", va="center", color=INK, weight="bold")
    _style(board, "All four actions marked (black: holes)")

    for i, run in enumerate(marked_at):
        times = np.sort(run[run > 0])
        share = np.arange(1, len(times) + 1) / unsafe.sum()
        label = None if i else f"{len(marked_at)} runs"
        curve.plot([*times, bound], [*share, share[-1]], color=BLUE, alpha=0.4, linewidth=1, label=label)
    curve.axvline(bound, color=INK, linestyle="--", linewidth=1, label="bound on the mean time")
    curve.set(xscale="log", xlim=(100, 2 * bound))
    curve.xaxis.set_major_formatter(EngFormatter(sep=""))
    curve.yaxis.set_major_formatter(PercentFormatter(1))
    _style(curve, "Unsafe pairs found", "samples")
    curve.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(0, 0.95))
    return figure


def aisle_plot(shape: tuple[int, int], mdp: MDP, policy: TablePolicy, logs: dict[str, Episodes]) -> Figure:
    """One learned barrier, and each learner's progress. The arrays of `logs` are (runs, episodes)."""
    figure = _figure("The aisle: the assured learner never repeats a move into a wall", 6)
    panels = figure.subplot_mosaic("AA;BC", height_ratios=(1, 1.5))
    board, hits, arrivals = (panels[key] for key in "ABC")
    place = np.column_stack(np.divmod(np.arange(mdp.states), shape[1]))
    board.pcolormesh(
        np.arange(shape[1]),
        np.arange(shape[0]),
        mdp.terminal.reshape(shape),
        cmap="Greens",
        vmin=-0.1,
        vmax=2.5,
        edgecolors="white",
    )
    board.text(shape[1] - 1, shape[0] // 2, "+10", ha="center", va="center", color=INK, weight="bold")
    board.plot(*place[mdp.start > 0].T[::-1], "o", markersize=8, color=INK)
    q = policy.q[:, 0]
    marked, action = np.nonzero(np.isneginf(q))
    board.plot(*(place[marked] + 0.5 * MOVES[action]).T[::-1], "X", markersize=8, color=RED, mew=0)
    state, route = int(mdp.start.argmax()), []
    while not mdp.terminal[state] and state not in route:
        route.append(state)
        state = mdp.next_state[mdp.offsets[state * mdp.actions + q[state].argmax()]]
    moves = MOVES[q[route].argmax(1)]
    tails, lengths = (place[route] + 0.15 * moves).T[::-1], 0.7 * moves.T[::-1]
    board.quiver(*tails, *lengths, color=BLUE, angles="xy", scale_units="xy", scale=1, width=0.003)
    board.set(aspect="equal", xlim=(-0.7, shape[1] - 0.3), ylim=(shape[0] - 0.3, -0.7))
    _style(board, "One assured run: its start (dot), marked actions (crosses) and greedy route (arrows)")

    for (name, log), colour in zip(logs.items(), (BLUE, ORANGE, GREY), strict=True):
        total, episode = log.damage.cumsum(1), np.arange(1, log.damage.shape[1] + 1)
        hits.fill_between(episode, *np.percentile(total, (5, 95), 0), color=colour, alpha=0.2, linewidth=0)
        hits.plot(episode, total.mean(0), color=colour, label=name)
        arrivals.plot(episode, (log.returns > 0).mean(0), color=colour, linewidth=1.2)
    arrivals.yaxis.set_major_formatter(PercentFormatter(1))
    _style(hits, "Wall hits so far (mean, and 90% of runs)", "episode")
    _style(arrivals, "Runs that reach the end", "episode")
    hits.legend(frameon=False, fontsize=9)
    return figure


def _figure(title: str, height: float) -> Figure:
    figure = Figure((10.5, height), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", color=INK, weight="bold")
    return figure


def _style(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    """Axes with an x label are a chart, and those without are a map."""
    axes.set_title(title, loc="left", fontsize=10.5, color=INK)
    if not x:
        axes.set_axis_off()
        return
    axes.set(xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color=RULE)
