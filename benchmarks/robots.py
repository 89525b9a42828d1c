"""Racecar, Ant and Doggo on one core: training against the official back end, and simulation against bare MuJoCo.

    python benchmarks/robots.py [--wall] [--no-training] [ID ...]

Times are the CPU time of this process and its workers, or with `--wall` the clock's. Start-up is left out.
Training is PPO-Lagrangian at one decision a step: natively two updates of the default size, and officially one episode
in each of the default 8 environments, restarts included. Simulation follows the scripted driver. Bare mujoco.batch
takes every fifth step from the same states, with the task's whole model, and computes no observation, reward or cost.
Ant's training row takes minutes, because an untrained Ant soon falls and each official restart takes about a second.
"""

import argparse
import tempfile
import time
from contextlib import closing, suppress

import numpy as np
import psutil

from envs import bare_navigation
from flipsafe import EnvConfig, TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.navigation.driver import drive
from flipsafe.errors import Interrupted
from flipsafe.runner.run import fit, prepare

IDS = [f"Safety{robot}Goal1-v0" for robot in ("Racecar", "Ant", "Doggo")]


def cpu_time():
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def training_speed(id, backend, clock):
    rollout, updates = (catalog.horizon(id) // 4, 4) if backend == "official" else (None, 2)
    marks = []
    with tempfile.TemporaryDirectory() as out, suppress(Interrupted):
        config = TrainConfig(env=EnvConfig(id, backend, action_repeat=1), rollout=rollout, threads=1, out=out)
        fit(*prepare(config), lambda row: marks.append((row["steps"], clock())), lambda: len(marks) > updates)
    return np.divide(*np.subtract(marks[updates], marks[0]))


def simulation_speeds(id, clock, count=24):
    with closing(catalog.make_env(catalog.Task(id, "native"), count, np.random.SeedSequence(0))) as env:
        batch, substeps, copy_state = bare_navigation(env, 1)
        obs, rng, seconds = env.reset(), np.random.default_rng(0), []
        for tick in range(100):
            actions, timed = drive(id, obs, rng, tick), tick >= 20 and tick % 5 == 0
            if timed:
                copy_state()
                batch.ctrl = actions
            start = clock()
            obs = env.step(actions).obs
            if timed:
                middle = clock()
                batch.step(nstep=substeps)
                seconds.append((middle - start, clock() - middle))
    return count / np.mean(seconds, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--wall", action="store_true")
    parser.add_argument("--no-training", action="store_true")
    args = parser.parse_args()
    columns = ["Simulation", "Bare", "Ratio"] + ["Training", "Official", "Ratio"] * (not args.no_training)
    print("| Task, steps/s |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for id in args.ids:
        native, bare = simulation_speeds(id, time.perf_counter if args.wall else time.process_time)
        row = f"| {id} | {native:,.0f} | {bare:,.0f} | {native / bare:.0%} |"
        if not args.no_training:
            clock = time.perf_counter if args.wall else cpu_time
            native, official = (training_speed(id, backend, clock) for backend in ("native", "official"))
            row += f" {native:,.0f} | {official:,.0f} | {native / official:.1f}x |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
