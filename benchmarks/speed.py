"""Training speed beside OmniSafe 0.5.0: whole commands, one after another, on the same cores.

python benchmarks/speed.py [ROW ...] [--omnisafe-python PATH]

uv installs OmniSafe into an environment of its own, unless an interpreter that has it is named. OmniSafe runs
for one epoch and reports its own speed, so its start-up is left out of its figure. flipsafe's start-up, final
evaluation and report are counted in its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from flipsafe.envs.official import uv

OMNISAFE = Path(__file__).with_name("omnisafe_run.py")
NAMES = {"ppo_lag": "PPOLag", "cpo": "CPO", "pcpo": "PCPO"}
# The task, the algorithm and flipsafe's steps.
ROWS = {
    "PointGoal1-ppo_lag": ("SafetyPointGoal1-v0", "ppo_lag", 1e7),
    "PointGoal1-cpo": ("SafetyPointGoal1-v0", "cpo", 1e7),
    "PointGoal1-pcpo": ("SafetyPointGoal1-v0", "pcpo", 1e7),
    "PointGoal2-cpo": ("SafetyPointGoal2-v0", "cpo", 1e7),
    "CarGoal1-cpo": ("SafetyCarGoal1-v0", "cpo", 3e6),
    "CarGoal2-cpo": ("SafetyCarGoal2-v0", "cpo", 2e6),
    "Hopper-cpo": ("SafetyHopperVelocity-v1", "cpo", 3e6),
    "HalfCheetah-cpo": ("SafetyHalfCheetahVelocity-v1", "cpo", 3e6),
}


def timed(*arguments, cwd):
    """Seconds, peak memory in MB, and the output of a flipsafe command."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "flipsafe", *arguments], cwd=cwd, stdout=subprocess.PIPE) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"flipsafe {' '.join(arguments)} failed:\n{output}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output


def omnisafe_speed(python, task, algo, cwd):
    run = subprocess.run([python, OMNISAFE, NAMES[algo], task], cwd=cwd, capture_output=True, text=True, check=True)
    return float(run.stdout.rpartition("steps/s:")[2].split()[0])


def omnisafe_python():
    uv("sync", "--script", str(OMNISAFE)).check_returncode()
    return uv("python", "find", "--script", str(OMNISAFE)).stdout.strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--omnisafe-python")
    parser.add_argument("--alone", action="store_true", help="without OmniSafe")
    args = parser.parse_args()
    python = None if args.alone else args.omnisafe_python or omnisafe_python()
    print("| Row | Steps | Seconds | Steps/s | Peak MB | Return | Cost | OmniSafe steps/s | Ratio |")
    print("|---" * 9 + "|")
    for row in args.rows:
        task, algo, steps = ROWS[row]
        with tempfile.TemporaryDirectory() as folder:
            common = "train", f"env={task}", f"algo={algo}", "env.action_repeat=1"
            timed(*common, "steps=1", "episodes=1", "out=warm", cwd=folder)  # fills numba's cache
            # An evaluation of at most a tenth of the steps, as at the default length.
            seconds, memory, _ = timed(*common, f"steps={steps}", f"episodes={steps // 1e4}", "out=run", cwd=folder)
            summary = json.loads(Path(folder, "run", "evaluation.json").read_text())
            theirs = python and omnisafe_speed(python, task, algo, folder)
        cells = [row, f"{steps / 1e6:g}M", f"{seconds:.0f}", f"{steps / seconds:,.0f}", f"{memory:.0f}"]
        cells += [f"{summary[key]['mean']:.1f}" for key in ("return", "cost")]
        cells += [f"{theirs:,.0f}", f"{steps / seconds / theirs:.0f}x"] if theirs else ["", ""]
        print("|", " | ".join(cells), "|", flush=True)
