"""The official back end's speed as a share of the package's own, for docs/official-backend.md.

    python benchmarks/official.py [--threads 2] [--repeats 4 1] [ID]

A barely trained policy plays as it would in training, and as in an evaluation. Acting and restarts are timed, and
start-up is not. Then the package replays each worker's actions in a plain loop, in a process of its own.
"""

import argparse
import tempfile
import time
from contextlib import closing
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from envs import SEED, package_seconds
from flipsafe import EnvConfig, TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.hosted.vector import InWorkers
from flipsafe.risk.measures import Cost
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.rollout import Rollout
from flipsafe.runner.run import fit, prepare
from flipsafe.storage.checkpoint import load

ID = "SafetyPointGoal1-v0"


def share(id, play):
    """The package's time for the steps that `play` takes, over its own."""
    taken, spans, step = {}, {}, InWorkers.step

    def noted(env, actions, repeat=1):
        taken.setdefault(env, []).extend([actions.astype(env.action_space.dtype)] * repeat)
        span = spans.setdefault(env, [time.perf_counter()] * 2)
        result = step(env, actions, repeat)
        span[1] = time.perf_counter()
        return result

    with patch.object(InWorkers, "step", noted), threadpool_limits(1):
        play()
    replays = [(env.seeds[own], np.array(actions)[:, own]) for env, actions in taken.items() for own in env.shares]
    return package_seconds(id, replays) / max(end - start for start, end in spans.values())


def row(id, repeat, threads):
    with tempfile.TemporaryDirectory() as out:
        fit(*prepare(TrainConfig(EnvConfig(id, action_repeat=repeat), steps=4096, threads=1, out=out)))
        policy, task = load(out), catalog.Task(id, "official")

    def train():
        with closing(catalog.make_env(task, catalog.width(task), SEED, threads)) as env:
            Rollout(env, [Cost()], np.random.default_rng(0)).collect(policy, catalog.horizon(id) // repeat)

    def evaluate():
        Evaluator(task, [Cost()], threads).play(policy, catalog.width(task), SEED)

    return f"| {id} | {repeat} | {share(id, train):.0%} | {share(id, evaluate):.0%} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("id", nargs="?", default=ID)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, nargs="+", default=[4, 1])
    args = parser.parse_args()
    print("| Task | Action repeat | Training | Evaluation |\n|---|--:|--:|--:|")
    for repeat in args.repeats:
        print(row(args.id, repeat, args.threads), flush=True)


if __name__ == "__main__":
    main()
