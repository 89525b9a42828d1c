"""Prints as JSON the microseconds of the calls that a user's own loop makes. width.py runs it for each checkout.

python benchmarks/calls.py POLICY SHIELDED
"""

import json
import sys
import timeit

import gymnasium

import flipsafe

CALLS = 4000  # several episodes, so that resets count


def microseconds(call):
    return min(timeit.repeat(call, number=CALLS, repeat=4)) / CALLS * 1e6


def main(policy, shielded):
    rows = {}
    for task in ("SafetyHopperVelocity-v1", "SafetyCarGoal1-v0", "SafetyPointGoal1-v0"):
        env = gymnasium.wrappers.Autoreset(gymnasium.make(f"flipsafe/{task}"))
        obs, _ = env.reset(seed=0)
        env.action_space.seed(0)
        action = env.action_space.sample()
        rows[f"`step` of one Gymnasium {task}"] = microseconds(lambda env=env, action=action: env.step(action))
    for name, path in (("a policy", policy), ("a shielded policy", shielded)):
        loaded = flipsafe.load(path)
        loaded.repeat = 1  # so that every call runs the networks
        rows[f"`act` of {name}, when it decides"] = microseconds(lambda loaded=loaded: loaded.act(obs))
    print(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
