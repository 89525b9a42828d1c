"""Times each feature through the interface that users call, on small and large inputs.

python benchmarks/width.py POLICY SHIELDED     # two run folders for SafetyPointGoal1-v0
"""

import os
import sys
import tempfile
import timeit
from pathlib import Path

import gymnasium
from commands import timed

import flipsafe

policy, shielded = (str(Path(argument).resolve()) for argument in sys.argv[1:3])
EXAMPLES = Path(__file__).parents[1] / "examples"
FIRST_STEP = "train steps=1 episodes=1"
OWN = "train env=gym env.id=corridor:Corridor-v0"
SMALL_SWEEP = "flip env=Planning2D-v0 risk=chance risk.limit=0.5 steps=1e5"
COMMANDS = [
    "train --help",
    FIRST_STEP,
    "train steps=1e6 episodes=100",
    "train steps=1e7 episodes=100",
    f"{OWN} steps=2e5",
    f"{OWN} steps=2e6",
    *(f"evaluate checkpoint=POLICY episodes={count}" for count in (100, 1000, 10_000, 100_000)),
    "evaluate checkpoint=SHIELDED episodes=1000",
    "evaluate checkpoint=POLICY episodes=100 video=true",
    "evaluate checkpoint=[POLICY,SHIELDED] episodes=100",
    "flip candidates=[3 POLICIES] risk.limit=15",
    "flip candidates=[100 POLICIES] risk.limit=15",
    f"{SMALL_SWEEP} levels=6",
    f"{SMALL_SWEEP} levels=60",
    "export checkpoint=SHIELDED",
    "tabular",
    "train env=SafetyCarCircle2-v0 steps=1e6 episodes=100",
    "train env=SafetyWalker2dVelocity-v1 steps=1e6 episodes=100",
]
# The policies that the two runs kept along the way, as often as it takes.
kept = [policy, shielded, *(str(path) for run in (policy, shielded) for path in Path(run).glob("checkpoints/*"))] * 50
NAMES = {"POLICY": policy, "SHIELDED": shielded, **{f"{n}_POLICIES": ",".join(kept[:n]) for n in (3, 100)}}


def command_row(command, remark=""):
    arguments = command.replace(" POLICIES", "_POLICIES").split()
    for name, paths in NAMES.items():
        arguments = [argument.replace(name, paths) for argument in arguments]
    with tempfile.TemporaryDirectory() as folder:
        out = "policy.onnx" if command.startswith("export") else "out"
        seconds, memory, _ = timed(*arguments, f"out={folder}/{out}", cwd=EXAMPLES)
    print(f"| `{command}`{remark} | {seconds:.1f} s | {memory:.0f} MB |", flush=True)


def call_row(name, call):
    print(f"| {name} | {timeit.timeit(call, number=20_000) / 20_000 * 1e6:.0f} µs | |", flush=True)


print("| What | Time | Peak memory |\n|---|--:|--:|")
for command in COMMANDS:
    command_row(command)

for task in ("SafetyHopperVelocity-v1", "SafetyCarGoal1-v0", "SafetyPointGoal1-v0"):
    env = gymnasium.wrappers.Autoreset(gymnasium.make(f"flipsafe/{task}"))
    obs, _ = env.reset(seed=0)
    action = env.action_space.sample()
    env.step(action)
    call_row(f"`step` of one Gymnasium {task}", lambda env=env, action=action: env.step(action))
for name, path in (("a policy", policy), ("a shielded policy", shielded)):
    loaded = flipsafe.load(path)
    loaded.repeat = 1  # so that every call runs the networks
    call_row(f"`act` of {name}, when it decides", lambda loaded=loaded: loaded.act(obs))

with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
    command_row(FIRST_STEP, ", before numba has compiled")
del os.environ["NUMBA_CACHE_DIR"]
command_row("train steps=1e8 episodes=100")
