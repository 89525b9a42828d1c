"""How near a shield's defaults come to the exact barrier and its best return, for docs/known-optima.md.

python benchmarks/shields.py
python benchmarks/shields.py --tasks lake wide_lake --seeds 0 1 2 --steps 1e6
"""

import argparse
import sys
from pathlib import Path

from flipsafe import Assured, BarrierConfig, PPOLag

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from known_barriers import TASKS
from training import solve


def cell(task, algo, shield, steps, seed):
    policy, warning = solve(task, algo, steps, seed, shield)
    mean_return, chance = task.measure(policy)
    text = f"{mean_return:.3g}, {chance:.2%}"
    if shield is None:
        return text
    return "{}, {}/{}".format(text, *task.mistakes(policy)) + " †" * ("everything unsafe" in warning)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--steps", type=float, default=2e5)
    args = parser.parse_args()

    print("Each cell: the return, the chance of an overdraft, and the pairs wrongly allowed / barred.")
    print("† says that everything is unsafe.\n")
    print("| Task | Best sure return | No shield | Shield | assured |\n|---|--:|---|---|---|")
    for label in args.tasks:
        task = TASKS[label]
        runs = (PPOLag(), None), (PPOLag(), BarrierConfig()), (Assured(), BarrierConfig())
        cells = ("; ".join(cell(task, *run, args.steps, seed) for seed in args.seeds) for run in runs)
        print(f"| `{label}` | {task.optimum:.3g} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
