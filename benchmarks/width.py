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
FIRST_STEP = ["train", "steps=1", "episodes=1"]
COMMANDS = {
    "`train --help`": ["train", "--help"],
    "`train steps=1 episodes=1`, with its report": FIRST_STEP,
    "`evaluate`, 100 episodes": ["evaluate", f"checkpoint={policy}", "episodes=100"],
    "`evaluate`, 1,000 episodes": ["evaluate", f"checkpoint={policy}", "episodes=1000"],
    "`evaluate`, 10,000 episodes": ["evaluate", f"checkpoint={policy}", "episodes=10000"],
    "`evaluate`, 1,000 episodes, shielded": ["evaluate", f"checkpoint={shielded}", "episodes=1000"],
    "`flip`, 3 candidates": ["flip", f"candidates=[{policy},{shielded},{shielded}]", "risk.limit=15"],
    "`train`, the example user's env, 200,000 steps": ["train", "env=gym", "env.id=corridor:Corridor-v0", "steps=2e5"],
}


def command_row(name, arguments):
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory, _ = timed(*arguments, f"out={folder}/out", cwd=EXAMPLES)
    print(f"| {name} | {seconds:.1f} s | {memory:.0f} MB |", flush=True)


def call_row(name, call):
    print(f"| {name} | {timeit.timeit(call, number=20_000) / 20_000 * 1e6:.0f} µs | |", flush=True)


print("| What | Time | Peak memory |\n|---|--:|--:|")
for name, arguments in COMMANDS.items():
    command_row(name, arguments)

env = gymnasium.wrappers.Autoreset(gymnasium.make("flipsafe/SafetyPointGoal1-v0"))
obs, _ = env.reset(seed=0)
action = env.action_space.sample()
call_row("one Gymnasium env's `step`", lambda: env.step(action))
for name, path in (("a policy", policy), ("a shielded policy", shielded)):
    loaded = flipsafe.load(path)
    loaded.repeat = 1  # so that every call runs the networks
    call_row(f"`act` of {name}, when it decides", lambda loaded=loaded: loaded.act(obs))

with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
    command_row("`train steps=1 episodes=1`, before numba has compiled", FIRST_STEP)
