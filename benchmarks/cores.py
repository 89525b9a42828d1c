"""Whole commands on one core and on two, for docs/gpu.md. It needs Linux.

    python benchmarks/cores.py [--only WORD] [--cores 2] [--checkout CHECKOUT]

Each command starts a new process, which may use only those cores. Start-up, final evaluation and report are counted.
The last gain is that of the training loop alone, which a longer run would come near. Rows that are cut short keep
the sizes of a whole run.
"""

import argparse
import csv
import os
import tempfile
from pathlib import Path

from commands import ROOT, timed

ROWS = {
    "PointGoal1, defaults": "train out={folder}/point",
    "PointGoal1, 4,000 episodes of evaluation": "evaluate checkpoint={folder}/point episodes=4000 out={folder}/test",
    "CarPush1, 500,000 steps": "train env=SafetyCarPush1-v0 steps=5e5 env.num_envs=128 rollout=48 episodes=32",
    "HumanoidVelocity, 200,000 steps": "train env=SafetyHumanoidVelocity-v1 steps=2e5 env.num_envs=256 rollout=64"
    " episodes=100",
    "An Ant as a user's env, 60,000 steps": "train env=gym env.id=flipsafe:flipsafe/SafetyAntVelocity-v1 steps=6e4"
    " rollout=128 episodes=32",
}


def measure(command, cores, checkout, folder):
    """The seconds of the whole command, and of its training loop if it has one."""
    arguments, allowed = command.format(folder=folder).split(), os.sched_getaffinity(0)
    if not arguments[-1].startswith("out="):
        arguments.append(f"out={tempfile.mkdtemp(dir=folder)}/run")
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    seconds = timed(*arguments, checkout=checkout)[0]
    os.sched_setaffinity(0, allowed)
    if arguments[0] != "train":
        return seconds, None
    with Path(arguments[-1].removeprefix("out="), "metrics.csv").open() as file:
        return seconds, sum(float(row["time/collect"]) + float(row["time/update"]) for row in csv.DictReader(file))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", metavar="WORD", help="the rows that have this word")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--checkout", type=lambda path: Path(path).resolve(), default=ROOT, help="another, to time")
    args = parser.parse_args()
    print(f"| Command | 1 core | {args.cores} cores | Gain | Gain in the loop |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        for name in (name for name in ROWS if args.only in name):
            one, loop = measure(ROWS[name], 1, args.checkout, few)
            several, shared_loop = measure(ROWS[name], args.cores, args.checkout, many)
            inner = f"{loop / shared_loop:.2f}" if loop else ""
            print(f"| {name} | {one:.1f} s | {several:.1f} s | {one / several:.2f} | {inner} |", flush=True)


if __name__ == "__main__":
    main()
