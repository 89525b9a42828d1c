"""Steps per second of the training loop on a GPU and on the CPU, with each device's defaults, for docs/gpu.md.

python benchmarks/gpu.py                  # every row, on all cores
python benchmarks/gpu.py --only 512       # the rows that have this word
python benchmarks/gpu.py --devices cuda   # without the CPU's column

A run is stopped after --seconds of training. One that ends before that also gives its return, cost and verdict.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace

import torch

import flipsafe
from flipsafe.algos import CPO, PPOLag, SACLag
from flipsafe.barrier.config import BarrierConfig
from flipsafe.models.config import GRU
from flipsafe.risk.measures import Chance
from flipsafe.runner.callbacks import Callback

POINT = flipsafe.TrainConfig(flipsafe.EnvConfig("SafetyPointGoal1-v0", action_repeat=1))
ROWS = {
    "PointGoal1": POINT,
    "PointGoal1, 512x512": replace(POINT, algo=PPOLag([512, 512])),
    "HumanoidVelocity": flipsafe.TrainConfig(flipsafe.EnvConfig("SafetyHumanoidVelocity-v1")),
    "CarPush1": flipsafe.TrainConfig(flipsafe.EnvConfig("SafetyCarPush1-v0")),
    "PointGoal1, cpo": replace(POINT, algo=CPO()),
    "PointGoal1, sac_lag, 256x256": replace(POINT, algo=SACLag([256, 256])),
    "PointGoal1, gru": replace(POINT, model=GRU()),
    "PointGoal1, barrier": replace(POINT, shield=BarrierConfig(), risk=Chance(0.01)),
}


class OutOfTime(Exception):
    pass


class Clock(Callback):
    """Times from the end of the first update, which loads and compiles, to the end of the last."""

    def __init__(self, seconds):
        self.seconds, self.marks = seconds, []

    def on_update(self, update):
        self.marks.append((update.steps, time.perf_counter()))
        if self.marks[-1][1] - self.marks[0][1] > self.seconds:
            raise OutOfTime

    def speed(self):
        (first, start), (last, end) = self.marks[0], self.marks[-1]
        return (last - first) / (end - start)


def measure(config, seconds):
    clock = Clock(seconds)
    with tempfile.TemporaryDirectory() as out:
        try:
            result = flipsafe.train(replace(config, out=out, episodes=1000), callbacks=[clock])
        except OutOfTime:
            return f"{clock.speed():,.0f}"
    means = ", ".join(f"{name} {result.evaluation.columns[name].mean():.1f}" for name in ("return", "cost"))
    return f"{clock.speed():,.0f} ({means}, {result.evaluation.verdict(config.risk)})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", metavar="WORD")
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    lines = [f"{card}, {os.cpu_count()} cores, torch {torch.__version__}\n", f"| Run | {' | '.join(args.devices)} |"]
    lines.append("|---|" + "--:|" * len(args.devices))
    for name in (name for name in ROWS if args.only in name):
        cells = [measure(replace(ROWS[name], device=device, seed=args.seed), args.seconds) for device in args.devices]
        lines.append(f"| {name} | {' | '.join(cells)} |")
        print(lines[-1], flush=True)
    print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
