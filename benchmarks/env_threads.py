"""How a native task's simulator steps per second grow with threads, and what share of a step is serial.

    python benchmarks/env_threads.py [--envs 4096] [--repeat 1] [--threads 1 2 4 8 16] [ID ...]

Only the environments are timed, restarts included. Navigation tasks follow the scripted driver, which avoids
nothing, and runners act at random. The serial share is the CPU time on one thread outside the kernels and
MuJoCo calls that threads share. It includes restarts.
"""

import argparse
import time
from contextlib import closing

import numpy as np
from mujoco.batch import Batch
from threadpoolctl import threadpool_limits

from flipsafe.envs import catalog
from flipsafe.envs.navigation.driver import drive

IDS = ["SafetyPointGoal1-v0", "SafetyCarPush1-v0", "SafetyHopperVelocity-v1", "SafetyHumanoidVelocity-v1"]


class Stopwatch:
    """Adds up the time spent in the functions that it wraps."""

    def __init__(self, clock):
        self.clock, self.seconds = clock, 0.0

    def wrap(self, function):
        def timed(*args, **kwargs):
            start = self.clock()
            result = function(*args, **kwargs)
            self.seconds += self.clock() - start
            return result

        return timed


SHARED = Stopwatch(time.thread_time)


def play(id, args, threads, clock):
    """The simulator steps taken once the robots are under way, and the seconds that they took."""
    with closing(catalog.make_env(catalog.Task(id, "native"), args.envs, np.random.SeedSequence(0), threads)) as env:
        for owner, name in ((env, "stride"), (getattr(env, "physics", None), "decide")):
            if getattr(owner, name, None):
                setattr(owner, name, SHARED.wrap(getattr(owner, name)))
        obs, rng, watch = env.reset().astype(np.float32), np.random.default_rng(0), Stopwatch(clock)
        env.age[:] = env.everyone * env.horizon // args.envs  # so that a few restart in each step

        def act():
            shape = (args.envs, *env.action_space.shape)
            return rng.uniform(-0.4, 0.4, shape) if "Velocity" in id else drive(id, obs, rng)

        for _ in range(args.warm_up):
            env.step_into(obs, act(), 4)
        SHARED.seconds, step = 0.0, watch.wrap(env.step_into)
        return sum(step(obs, act(), args.repeat).steps.sum() for _ in range(args.decisions)), watch.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="*", default=IDS)
    for name, default in (("envs", 4096), ("repeat", 1), ("decisions", 20), ("warm-up", 25)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    args = parser.parse_args()
    Batch.step, Batch.forward = SHARED.wrap(Batch.step), SHARED.wrap(Batch.forward)
    print("| Task | Serial share |", *(f"{count} threads |" for count in args.threads))
    print("|---|" + "--:|" * (1 + len(args.threads)))
    with threadpool_limits(1):  # the driver's idle BLAS threads would spin on the simulator's cores
        for id in args.ids:
            seconds = play(id, args, 1, time.thread_time)[1]
            serial = 1 - SHARED.seconds / seconds
            speeds = [np.divide(*play(id, args, count, time.perf_counter)) for count in args.threads]
            print(f"| {id} | {serial:.1%} |", *(f"{speed:,.0f} |" for speed in speeds), flush=True)


if __name__ == "__main__":
    main()
