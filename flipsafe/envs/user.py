"""Users' own environments: finds one by its id, and chooses where to run its copies."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from flipsafe.envs.hosted.env_group import explain
from flipsafe.envs.hosted.process import Worker
from flipsafe.envs.hosted.vector import Hosted, InProcess, InWorkers
from flipsafe.errors import FlipsafeError, unknown

SLOW_SECONDS = 2e-3  # for a step of all the environments; quicker ones gain little from workers


def find_spec(id: str) -> EnvSpec:
    """The registration of `Name-v0`, or of `module:Name-v0` once the module is imported."""
    module, _, name = id.rpartition(":")
    if module:
        # An installed command, unlike `python`, leaves the current folder off the path.
        if str(Path.cwd()) not in sys.path:
            sys.path.insert(0, str(Path.cwd()))
        invalidate_caches()
        try:
            import_module(module)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
                raise FlipsafeError(
                    f"Cannot load '{id}': there is no module '{module}', installed or in the current folder."
                ) from None
            raise FlipsafeError(f"Cannot load '{id}': importing '{module}' {explain(error)}") from error
    if name not in gymnasium.registry:
        hint = f"'{module}' must call gymnasium.register." if module else "Name its module too: my_module:MyEnv-v0."
        raise FlipsafeError(f"{unknown('environment', name, gymnasium.registry)} {hint}")
    return gymnasium.registry[name]


def step_seconds(probe: InProcess) -> float:
    """How long one step of a throwaway environment takes, the episodes' restarts included."""
    with closing(probe):
        space = deepcopy(probe.action_space)
        space.seed(0)
        actions = np.array([space.sample()])
        probe.reset()
        probe.step(actions)  # the first step often compiles or loads something
        start, steps = time.perf_counter(), 0
        while steps < 20 and time.perf_counter() - start < 0.1:
            probe.step(actions)
            steps += 1
        return (time.perf_counter() - start) / steps


def launch() -> Worker:
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return Worker([sys.executable], {"PYTHONPATH": path}, quiet=False)


def make(
    id: str,
    num_envs: int,
    seed: np.random.SeedSequence,
    threads: int = 1,
    factory: Callable[[], Any] | None = None,
) -> Hosted:
    horizon = None
    if factory is None:
        spec = find_spec(id)
        # Gymnasium's default wrappers reject a six-value step, so the time limit is kept by the host.
        bare = replace(spec, max_episode_steps=None, order_enforce=False, disable_env_checker=True)
        factory, horizon = partial(gymnasium.make, bare), spec.max_episode_steps
    parallel = min(threads, num_envs) > 1
    if parallel and num_envs * step_seconds(InProcess(id, 1, seed, factory, horizon)) > SLOW_SECONDS:
        try:
            return InWorkers(id, num_envs, seed, ("operator:call", factory), horizon, threads, launch)
        except Exception as error:  # the probe has shown that it works here, with the same results
            reason = str(error).partition("\n")[0]
            print(f"'{id}' cannot be sent to workers, so it runs in this process: {reason}", file=sys.stderr)
    return InProcess(id, num_envs, seed, factory, horizon)
