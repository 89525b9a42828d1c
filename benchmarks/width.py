"""Times each feature through the interface that users call, for docs/results.md.

python benchmarks/width.py                          # small inputs
python benchmarks/width.py --against ../released    # beside another checkout
python benchmarks/width.py --large                  # large inputs, and the first run's compiling

It first trains POLICY and SHIELDED briefly on SafetyPointGoal1-v0. With --against the other checkout trains them, so
that both can read them.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from commands import ROOT, environment, going_on, options, print_header, print_row, timed

FIRST_STEP = "train steps=1 episodes=1"
OWN_ENV = "env=gym env.id=corridor:Corridor-v0"
SMALL_SWEEP = "flip env=Planning2D-v0 risk=chance risk.limit=0.5 steps=1e5"
SMALL = [
    "train --help",
    FIRST_STEP,
    "train steps=1e6 episodes=100",
    f"train {OWN_ENV} steps=2e5 episodes=1000",
    "evaluate checkpoint=POLICY episodes=1000",
    "evaluate checkpoint=SHIELDED episodes=1000",
    "evaluate checkpoint=[POLICY,SHIELDED] episodes=100",
    "flip candidates=[3_POLICIES] risk.limit=40",
    f"{SMALL_SWEEP} levels=6",
    "export checkpoint=SHIELDED",
]
LARGE = [
    *(f"train steps={steps} episodes=100" for steps in ("1e7", "1e8")),
    f"train {OWN_ENV} steps=2e6 episodes=1000",
    *(f"evaluate checkpoint=POLICY episodes={count}" for count in (10_000, 100_000)),
    "evaluate checkpoint=POLICY episodes=100 video=true",
    "flip candidates=[100_POLICIES] risk.limit=40",
    f"{SMALL_SWEEP} levels=60",
    "tabular",
    "train env=SafetyCarCircle2-v0 steps=1e6 episodes=100",
    "train env=SafetyWalker2dVelocity-v1 steps=1e6 episodes=100",
]
# Not timed in the other checkout, since version 0.1 lacks them.
NEW_SMALL = [
    "train algo=my_algorithm:KLLagrangian model=my_model:Residual risk=cvar:CVaR steps=2e5 episodes=100",
    "train model=gru steps=2e5 episodes=100",
    "train env.hazards=12 risk.limits={hazards:25} eval_every=1e5 steps=2e5 episodes=100",
    "train -m env=Planning2D-v0 algo=ppo_lag,focops seed=0,1 steps=2e4 episodes=100",
    f"evaluate checkpoint=careful:act {OWN_ENV} risk=chance episodes=1000",
    "evaluate checkpoint=ONNX episodes=1000",
    "compare runs=100_RUNS",
]
NEW_LARGE = [
    "train model=gru steps=2e6 episodes=100",
    "train algo=sac_lag steps=2e5 episodes=100",
    "train env=SafetyPointGoal2-v0 risk.limits={hazards:15,vases:10} steps=1e7 episodes=100",
    f"evaluate checkpoint=careful:act {OWN_ENV} risk=chance episodes=20000",
    "compare runs=1000_RUNS",
]


def prepare(folder, commands, checkouts):
    """Makes what the commands read, and has each checkout compile. Returns the paths that their names stand for."""
    for example in (ROOT / "examples").glob("*.py"):
        shutil.copy(example, folder)
    shield = "shield=barrier risk=chance risk.limit=0.1"
    for job in ("steps=2e6 out=policy", f"{shield} steps=5e5 out=shielded"):
        timed("train", "episodes=100", *job.split(), cwd=folder, checkout=checkouts[-1])
    if len(checkouts) > 1:
        timed(*FIRST_STEP.split(), cwd=folder)
    kept = ["policy", "shielded", *(str(path) for path in folder.glob("*/checkpoints/*"))] * 50
    names = {f"{count}_POLICIES": ",".join(kept[:count]) for count in (3, 100)}
    names |= {"POLICY": "policy", "SHIELDED": "shielded", "ONNX": "policy.onnx"}
    if any("ONNX" in command for command in commands):
        timed("export", "checkpoint=policy", "out=policy.onnx", cwd=folder)
    for count in (count for count in (100, 1000) if any(f"={count}_RUNS" in command for command in commands)):
        for seed in range(count):
            unread = shutil.ignore_patterns("*.safetensors", "events.*", "plots", "*.html")
            config = shutil.copytree(folder / "policy", folder / f"{count}_RUNS/{seed}", ignore=unread) / "config.yaml"
            config.write_text(config.read_text().replace("\nseed: 0\n", f"\nseed: {seed}\n"))
    return names


def measure(command, names, folder, checkout):
    """The best of several tries where one is short enough for noise to matter."""
    for name, paths in names.items():
        command = command.replace(name, paths)
    tries = []
    for _ in range(5 if "--help" in command else 1):
        with tempfile.TemporaryDirectory() as out:
            name = "policy.onnx" if command.startswith("export") else "out"
            tries.append(timed(*command.split(), f"out={out}/{name}", cwd=folder, checkout=checkout)[:2])
    return min(tries)


def calls(folder, checkout):
    command = [sys.executable, ROOT / "benchmarks" / "calls.py", "policy", "shielded"]
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment(checkout)))


def main():
    args = options(__doc__).parse_args()
    checkouts = list(filter(None, [ROOT, args.against]))
    shared, new = (LARGE, NEW_LARGE) if args.large else (SMALL, NEW_SMALL)
    commands = [command for command in shared + new if args.only in command]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        names = prepare(folder, commands, checkouts)
        print_header(args.against)
        for command in commands:
            with going_on():
                timings = [measure(command, names, folder, one) for one in checkouts[: 1 if command in new else 2]]
                print_row(f"`{command}`", timings)
        if not args.large and args.only in "act step":
            found = [calls(folder, checkout) for checkout in checkouts]
            for name in found[0]:
                print_row(name, [(rows[name], None) for rows in found], "µs")
        if args.large and args.only in "before numba has compiled":
            timings = []
            for index, checkout in enumerate(checkouts):
                os.environ["NUMBA_CACHE_DIR"] = str(folder / f"cache{index}")
                timings.append(measure(FIRST_STEP, names, folder, checkout))
            print_row(f"`{FIRST_STEP}`, before numba has compiled", timings)


if __name__ == "__main__":
    main()
