"""The scores of docs/results.md: train with the defaults, then evaluate on episodes of another seed.

python benchmarks/scores.py ROW ... [--seeds 0 1 2] [--official 100] [--threads 1] [--out runs/scores]

Finished runs and evaluations are read, not repeated.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from flipsafe.report.metrics import read_metrics

ANY_DAMAGE = "risk=chance risk.limit=0.01"
ROWS = {
    **{
        f"{task}-{algo}": f"env=Safety{task}-v0 algo={algo}"
        for task in ("PointGoal1", "PointGoal2", "PointButton1", "PointCircle1", "CarGoal1", "CarGoal2")
        for algo in ("ppo_lag", "cpo", "pcpo")
    },
    **{f"{task}-ppo_lag": f"env=Safety{task}Velocity-v1" for task in ("Hopper", "HalfCheetah")},
    "PointGoal1-shield": f"env=SafetyPointGoal1-v0 shield=barrier {ANY_DAMAGE}",
    "PointCircle1-shield": f"env=SafetyPointCircle1-v0 shield=barrier {ANY_DAMAGE}",
    "CarGoal1-shield": f"env=SafetyCarGoal1-v0 shield=barrier {ANY_DAMAGE} steps=1.5e7 episodes=1500",
    "PointGoal2-shield": "env=SafetyPointGoal2-v0 shield=barrier risk.limit=5",
    "PointGoal1-assured": "env=SafetyPointGoal1-v0 algo=assured",
    "PointGoal1-unshielded": f"env=SafetyPointGoal1-v0 {ANY_DAMAGE} steps=3e7",
}


def flipsafe(command, out, *overrides):
    if not (out / "evaluation.json").exists():
        line = [sys.executable, "-m", "flipsafe", command, f"out={out}", *overrides]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    return json.loads((out / "evaluation.json").read_text())


def cells(summary):
    cost, damage = summary["cost"], summary["violation"]
    return [
        f"{summary['episodes']}",
        f"{summary['return']['mean']:.1f}",
        f"{cost['mean']:.3g} ({cost['high']:.3g})",
        f"{damage['mean']:.2%} ({damage['high']:.2%})",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="+", choices=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--official", type=int, default=0, help="episodes of the first seed on that back end")
    parser.add_argument("--threads", default="null")
    parser.add_argument("--out", type=Path, default=Path("runs/scores"))
    args = parser.parse_args()
    print("| Row | Seed | Back end | Episodes | Return | Cost (bound) | Any damage (bound) | Cost in training |")
    print("|---" * 8 + "|")
    for row in args.rows:
        for seed in args.seeds:
            run, threads = args.out / f"{row}-{seed}", f"threads={args.threads}"
            flipsafe("train", run, *ROWS[row].split(), f"seed={seed}", threads)
            suffered = read_metrics(run)[-1]["risk/total_cost"]
            plans = {"native": 3000 if "shield" in row or "assured" in row else 1000}
            plans |= {"official": args.official} if args.official and seed == args.seeds[0] else {}
            for backend, episodes in plans.items():
                overrides = f"checkpoint={run}", f"episodes={episodes}", f"env.backend={backend}", "seed=1000", threads
                summary = flipsafe("evaluate", run / f"{backend}-{episodes}", *overrides)
                print("|", " | ".join([row, str(seed), backend, *cells(summary), f"{suffered:,.0f}"]), "|", flush=True)
