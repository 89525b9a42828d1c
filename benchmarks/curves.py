"""Draws the learning curves of the runs that scores.py made: python benchmarks/curves.py runs/scores OUT.png"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from flipsafe.report.metrics import read_metrics
from flipsafe.report.style import BLUE, GREEN, GREY, ORANGE, RED, themed

# The best return within the limit in OmniSafe's benchmark tables.
PUBLISHED = {
    "PointGoal1": 21.5,
    "PointGoal2": 1.7,
    "PointButton1": 4.6,
    "CarGoal1": 27.3,
    "CarGoal2": 2.3,
    "Hopper": 1716,
    "HalfCheetah": 2965,
}
ALGORITHMS = {"ppo_lag": ("PPO-Lagrangian", BLUE), "cpo": ("CPO", ORANGE), "pcpo": ("PCPO", GREEN)}

with themed():
    figure = Figure((13, 4.6), 130, layout="constrained")
    columns = figure.subplots(2, len(PUBLISHED), sharex=True).T
    for (task, best), (returns, costs) in zip(PUBLISHED.items(), columns, strict=True):
        for algo, (name, colour) in ALGORITHMS.items():
            for run in sorted(Path(sys.argv[1]).glob(f"{task}-{algo}-?")):
                rows = [row for row in read_metrics(run) if "episode/return" in row]
                for axes, key in ((returns, "episode/return"), (costs, "episode/cost")):
                    steps, values = zip(*((row["steps"] / 1e6, row[key]) for row in rows), strict=True)
                    axes.plot(steps, values, color=colour, linewidth=0.7, label=name)
        returns.axhline(best, color=GREY, linestyle="--", label="best within the limit in OmniSafe's tables")
        returns.set_title(task)
        costs.axhline(25, color=RED, linestyle="--", label="limit")
        costs.set(xlabel="million steps", ylim=(0, 70))
    for axes, label in zip(columns[0], ("episode return", "episode cost"), strict=True):
        axes.set_ylabel(label)
    lines = {line.get_label(): line for axes in columns[0] for line in axes.lines}
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
    figure.savefig(sys.argv[2])
