"""How near each algorithm's defaults come to known constrained optima, for docs/known-optima.md.

python benchmarks/suite.py                                   # PPO-Lagrangian, CPO and PCPO on both halves
python benchmarks/suite.py focops cup --tasks held_out --seeds 0 1 2
python benchmarks/suite.py ppo_lag_paper --tasks shortcut dial
"""

import argparse
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import yaml

from flipsafe.algos import ALGORITHMS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from known_optima import HELD_OUT, TASKS, TUNING, gain
from training import solve

HALVES = {"tuning": TUNING, "held_out": HELD_OUT}


def algorithm(name):
    """A built-in algorithm, or one of the variants in conf/algo."""
    if name in ALGORITHMS:
        return ALGORITHMS[name]()
    values = yaml.safe_load((files("flipsafe.conf") / "algo" / f"{name}.yaml").read_bytes())
    return replace(ALGORITHMS[values.pop("defaults")[0]](), **values)


def outcome(task, name, steps, seed):
    """The trained policy's share of the optimum's gain, and of the limit."""
    mean_return, cost = task.measure(solve(task, algorithm(name), steps, seed)[0])
    return gain(task, mean_return), cost / task.limit


def cell(runs):
    gains, costs = np.reshape(runs, (-1, 2)).T
    return f"{np.median(gains):.0%}, {(costs <= 1).sum()}/{len(costs)}, {costs.max():.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("algorithms", nargs="*", default=["ppo_lag", "cpo", "pcpo"])
    parser.add_argument("--tasks", nargs="+", default=list(HALVES), choices=[*HALVES, *TASKS])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--steps", type=float, default=2e5)
    args = parser.parse_args()

    print("Each cell: the median share of the optimum's gain, the runs within the limit, the largest cost / limit.\n")
    print("| Task |", " | ".join(args.algorithms), "|\n|---" + "|---" * len(args.algorithms) + "|")
    for group in args.tasks:
        rows = []
        for label in HALVES.get(group, [group]):
            task = TASKS[label]
            rows.append([[outcome(task, name, args.steps, seed) for seed in args.seeds] for name in args.algorithms])
            print(f"| `{label}` |", " | ".join(map(cell, rows[-1])), "|", flush=True)
        if group in HALVES:
            print(f"| **{group}** |", " | ".join(map(cell, np.swapaxes(rows, 0, 1))), "|", flush=True)


if __name__ == "__main__":
    main()
