"""Env steps per second of the native engine, bare mujoco.batch and the official package.

    python benchmarks/envs.py --policies runs/bench [ID ...]

`--policies` holds a run folder named after each id; without it the actions are random. Only the
environments are timed, by the wall clock, restarts included. Bare mujoco.batch takes every tenth step
from the native engine's states, with the task's whole model and no sleeping. The package replays the back
end's episodes in a plain loop, in as many processes as the back end has workers.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from gymnasium.vector.utils import batch_space
from mujoco.batch import Batch
from threadpoolctl import threadpool_limits

from flipsafe.envs import catalog, official
from flipsafe.envs.navigation import models
from flipsafe.envs.navigation.world import FIXED, FREE, SUBSTEPS
from flipsafe.policies.base import Context
from flipsafe.storage.checkpoint import load

SEED = np.random.SeedSequence(0)
RUNNER_STEPS = 300  # a navigation task plays whole episodes, since its restarts are so costly

PLAIN_LOOP = """
import sys, time, numpy as np, safety_gymnasium
actions, seeds = np.load(sys.argv[2]), map(int, sys.argv[3:])
envs = [safety_gymnasium.make(sys.argv[1]) for _ in actions[0]]
for env, seed in zip(envs, seeds):
    env.reset(seed=seed)
print("ready", flush=True)
input()
start = time.perf_counter()
for row in actions:
    for env, action in zip(envs, row):
        if any(env.step(action)[3:5]):
            env.reset()
print(time.perf_counter() - start)
"""


def play(env, policy, steps, before_step=None):
    """The actions taken, and the seconds spent in `env.step`."""
    obs, taken, seconds = env.reset(), [], 0.0
    context = Context.begin(env.num_envs, env.action_space, np.random.default_rng(0))
    space = batch_space(env.action_space, env.num_envs)
    space.seed(0)
    for t in range(steps):
        if policy is None:
            context.held = space.sample()
        elif t % policy.repeat == 0:
            context.held = policy.decide(obs.astype(np.float32), context).action
        taken.append(context.held.copy())
        if before_step and t % 10 == 5:
            before_step(context.held)
        start = time.perf_counter()
        step = env.step(context.held)
        seconds += time.perf_counter() - start
        obs = step.obs
        context.age += 1
        context.spent += step.cost[:, 0]
        context.restart(np.flatnonzero(step.terminated | step.truncated))
    return np.array(taken), seconds


def bare_runner(env, threads):
    """A batch, its substeps, and a function that copies the environment's state into it."""
    batch = Batch(env.model, env.num_envs, threads)
    return batch, env.runner.substeps, lambda: np.copyto(batch.state, env.batch.state)


def bare_navigation(env, threads):
    solid = [(j, thing) for j, thing in enumerate(env.bodies) if j and thing.parts]
    model = models.build(env.robot, [thing for _, thing in solid])
    batch = Batch(model, env.num_envs, threads)
    loose = sum(thing.mobility != FIXED for _, thing in solid)
    nq, nv = model.nq - 7 * loose, model.nv - 6 * loose

    def copy_state():
        worlds = env.worlds
        batch.qpos[:, :nq], batch.qvel[:, :nv] = worlds["qpos"][:, :nq], worlds["qvel"][:, :nv]
        for k, (j, thing) in enumerate(solid):
            pose = worlds["pose"][:, j]
            if thing.mobility != FIXED:
                joint = batch.joint(int(model.body(str(k)).jntadr[0]))
                joint.qpos[:], joint.qvel[:] = pose, worlds["velocity"][:, j]
            if thing.mobility != FREE:
                mocap = model.body(str(k) if thing.mobility == FIXED else f"{k} lead").mocapid[0]
                batch.mocap_pos[:, mocap], batch.mocap_quat[:, mocap] = pose[:, :3], pose[:, 3:]
        batch.step()  # one substep, untimed, so that the solver starts warm

    return batch, SUBSTEPS, copy_state


def native_speeds(id, policy, steps, num_envs, threads):
    with closing(catalog.make_env(catalog.Task(id, "native"), num_envs, SEED, threads)) as env:
        batch, substeps, copy_state = (bare_runner if "Velocity" in id else bare_navigation)(env, threads)
        samples = []

        def time_bare(actions):
            copy_state()
            batch.ctrl = actions
            start = time.perf_counter()
            batch.step(nstep=substeps)
            samples.append(time.perf_counter() - start)

        play(env, policy, steps // 4)  # loads the kernels and compiles the models
        seconds = play(env, policy, steps, time_bare)[1]
    return num_envs * steps / seconds, num_envs / np.mean(samples)


def package_seconds(id, replays):
    """For each (seeds, actions) a process steps those environments in a plain loop. The time is the slowest one's."""
    with tempfile.TemporaryDirectory() as folder:
        loops = []
        for index, (seeds, actions) in enumerate(replays):
            np.save(path := Path(folder) / f"{index}.npy", actions)
            command = [*official.command(), "-c", PLAIN_LOOP, id, path, *map(str, seeds)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            loops.append(subprocess.Popen(command, text=True, **pipes))
        for loop in loops:
            loop.stdout.readline()
        for loop in loops:
            print(file=loop.stdin, flush=True)
        return max(float(loop.communicate()[0].split()[-1]) for loop in loops)


def package_speed(id, policy, steps, threads, copies):
    task = catalog.Task(id, "official")
    num_envs, steps = (catalog.width(task), steps // 2) if "Velocity" in id else (copies, steps)
    with closing(catalog.make_env(task, num_envs, SEED, threads)) as env:
        actions = play(env, policy, steps)[0].astype(env.action_space.dtype)
    return num_envs * steps / package_seconds(id, [(env.seeds[share], actions[:, share]) for share in env.shares])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="*", default=[id for id in catalog.NATIVE if id in catalog.OFFICIAL])
    parser.add_argument("--policies", type=Path)
    parser.add_argument("--envs", type=int, default=128, help="native environments")
    parser.add_argument("--official-envs", type=int, default=8, help="of a navigation task; training uses 8")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    actions = "trained policies" if args.policies else "random actions"
    print(f"Env steps/s on {args.threads} cores under {actions}, with {args.envs} native environments.\n")
    print("| Task | Native | Package | Native / package | Bare batch | Native / bare |\n|---|" + "--:|" * 5)
    for id in args.ids:
        policy = load(args.policies / id) if args.policies else None
        steps = RUNNER_STEPS if "Velocity" in id else catalog.horizon(id)
        with threadpool_limits(1):  # a policy's idle BLAS threads would spin on the simulator's cores
            native, bare = native_speeds(id, policy, steps, args.envs, args.threads)
            package = package_speed(id, policy, steps, args.threads, args.official_envs)
        print(
            f"| {id} | {native:,.0f} | {package:,.0f} | {native / package:.1f}x | {bare:,.0f} | {native / bare:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
