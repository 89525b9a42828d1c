"""Training speed beside OmniSafe 0.5.0: whole commands, one after another, on the same cores.

python benchmarks/speed.py [ROW ...] [--alone] [--search] [--against CHECKOUT] [--share 0.5]

uv installs OmniSafe into an environment of its own. It runs one epoch and reports its own speed, so its start-up is
left out. With --search, on the first navigation task and the first Velocity task it tries each arrangement of its
workers, and then keeps the fastest. flipsafe's start-up, final evaluation and report are counted.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
from pathlib import Path

from commands import ROOT, timed
from threadpoolctl import threadpool_limits

import flipsafe
from envs import native_speeds
from flipsafe.envs.official import uv

OMNISAFE = Path(__file__).with_name("omnisafe_run.py")
NAMES = {"ppo_lag": "PPOLag", "cpo": "CPO", "pcpo": "PCPO", "focops": "FOCOPS", "sac_lag": "SACLag"}
CORES = os.cpu_count()
# Processes, then the environments and the threads of each. The first was the fastest on 2 cores.
WORKERS = {
    "navigation": [(1, CORES, 1), (CORES, 1, 1), (1, CORES, CORES), (1, 2 * CORES, CORES)],
    "velocity": [(1, 20, 1), (1, 10, 1), (1, 20, CORES)],  # with over 20, an epoch is shorter than an episode
    "off-policy": [(1, 1, CORES), (1, 1, 1)],  # more environments would mean fewer updates for each step
}
# The task, the algorithm and flipsafe's steps.
ROWS = {
    "PointGoal1-cpo": ("SafetyPointGoal1-v0", "cpo", 1e7),
    "PointGoal1-pcpo": ("SafetyPointGoal1-v0", "pcpo", 1e7),
    "PointGoal1-ppo_lag": ("SafetyPointGoal1-v0", "ppo_lag", 1e7),
    "PointGoal1-focops": ("SafetyPointGoal1-v0", "focops", 1e7),
    "PointGoal1-sac_lag": ("SafetyPointGoal1-v0", "sac_lag", 3e5),
    "PointGoal2-cpo": ("SafetyPointGoal2-v0", "cpo", 1e7),
    "CarGoal1-cpo": ("SafetyCarGoal1-v0", "cpo", 2e6),
    "CarGoal2-cpo": ("SafetyCarGoal2-v0", "cpo", 1e6),
    "Hopper-cpo": ("SafetyHopperVelocity-v1", "cpo", 3e6),
    "HalfCheetah-cpo": ("SafetyHalfCheetahVelocity-v1", "cpo", 3e6),
}
# OmniSafe's network sizes, batch and passes, and the steps that flipsafe runs with them.
BATCH = "algo.grid=0 algo.hidden=[64,64] env.num_envs=100 rollout=200"
TRUST_REGION = f"{BATCH} algo.minibatch=128 algo.critic_passes=10 algo.solver_steps=15 algo.fisher_samples=20000"
THEIR_SETTINGS = {
    "ppo_lag": (f"{BATCH} algo.minibatch=64 algo.passes=40 algo.critic_passes=40 algo.lr=3e-4", 6e4),
    "cpo": (TRUST_REGION, 3e5),
    "pcpo": (TRUST_REGION, 3e5),
}


def flipsafe_speed(task, algo, steps, out, settings="", checkout=ROOT):
    # The evaluation is a tenth as long as the training, as it is at the default length.
    common = "train", f"env={task}", f"algo={algo}", "env.action_repeat=1", *settings.split()
    seconds, memory, _ = timed(
        *common, f"steps={steps}", f"episodes={max(steps // 1e4, 1)}", f"out={out}", checkout=checkout
    )
    return steps / seconds, memory


def omnisafe_speed(python, task, algo, workers):
    with tempfile.TemporaryDirectory() as folder:
        command = [python, OMNISAFE, NAMES[algo], task, *map(str, workers)]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        with next(Path(folder).rglob("progress.csv")).open() as file:
            return float(list(csv.DictReader(file))[-1]["Time/FPS"])


def compare(row, python, folder, args):
    task, algo, steps = ROWS[row]
    steps *= args.share
    ours, memory = flipsafe_speed(task, algo, steps, folder / "run")
    summary = json.loads((folder / "run" / "evaluation.json").read_text())
    with threadpool_limits(1):
        bare = native_speeds(task, flipsafe.load(folder / "run"), 400, 32, CORES)[1]
    cells = [row, f"{steps / 1e6:g}M", f"{summary['return']['mean']:.1f} / {summary['cost']['mean']:.1f}"]
    cells += [f"{memory:.0f}", f"{ours:,.0f}", f"{ours / bare:.0%}"]
    if args.against:
        theirs = flipsafe_speed(task, algo, steps, folder / "other", checkout=args.against)[0]
        cells += [f"{theirs:,.0f}", f"{ours / theirs:.2f}x"]
    if python:
        family = "velocity" if "Velocity" in task else "off-policy" if algo == "sac_lag" else "navigation"
        tried = WORKERS[family][: None if args.search else 1]
        speeds = {workers: omnisafe_speed(python, task, algo, workers) for workers in tried}
        WORKERS[family], theirs = [max(speeds, key=speeds.get)], max(speeds.values())
        cells += [", ".join(f"{speed:,.0f} {workers}" for workers, speed in speeds.items()), f"{ours / theirs:.0f}x"]
        if algo in THEIR_SETTINGS:
            settings, steps = THEIR_SETTINGS[algo]
            alike = flipsafe_speed(task, algo, steps, folder / "alike", settings)[0]
            cells += [f"{alike:,.0f}", f"{alike / theirs:.1f}x"]
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--alone", action="store_true", help="without OmniSafe")
    parser.add_argument("--search", action="store_true", help="for OmniSafe's fastest arrangement of workers")
    parser.add_argument("--against", type=lambda path: Path(path).resolve(), help="another checkout, to time beside")
    parser.add_argument("--share", type=float, default=1, help="of each row's steps")
    args = parser.parse_args()
    python = None
    for task in {ROWS[row][0] for row in args.rows}:
        native_speeds(task, None, 40, 32, CORES)  # fills numba's cache
        if args.against:
            with tempfile.TemporaryDirectory() as folder:
                flipsafe_speed(task, "cpo", 1, Path(folder) / "run", checkout=args.against)
    if not args.alone:
        uv("sync", "--script", str(OMNISAFE)).check_returncode()
        python = uv("python", "find", "--script", str(OMNISAFE)).stdout.strip()
    names = ["Row", "Steps", "Return / cost", "Peak MB", "Steps/s", "Of bare MuJoCo"]
    names += ["Other checkout", "Ratio"] * bool(args.against)
    names += ["OmniSafe (workers)", "Ratio", "With its settings", "Ratio"] * bool(python)
    print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")
    for row in args.rows:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(compare(row, python, Path(folder), args)), "|", flush=True)
