"""Users' own environments: makes one as Gymnasium would, and chooses where to run its copies."""

import os
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.wrappers import TimeLimit

from flipsafe.components import import_user_module
from flipsafe.envs.catalog import Task
from flipsafe.envs.hosted.costs import say_once
from flipsafe.envs.hosted.env_group import layers
from flipsafe.envs.hosted.process import Worker
from flipsafe.envs.hosted.seeding import FullSeeding
from flipsafe.envs.hosted.survey import USE_SEED, Survey, reports_cost, survey
from flipsafe.envs.hosted.vector import Hosted, InProcess, InWorkers, blaming
from flipsafe.errors import FlipsafeError, unknown

SLOW_SECONDS = 2e-3  # for a step of all the environments; quicker ones gain little from workers


def find_spec(id: str) -> EnvSpec:
    """The registration of `Name-v0`, or of `module:Name-v0` once the module is imported."""
    module, _, name = id.rpartition(":")
    if module:
        import_user_module(module, id)
    if name not in gymnasium.registry:
        hint = f"'{module}' must call gymnasium.register." if module else "Name its module too: my_module:MyEnv-v0."
        raise FlipsafeError(f"{unknown('environment', name, gymnasium.registry)} {hint}")
    return gymnasium.registry[name]


class AnyTimeLimit(TimeLimit):
    """Also passes on a step of six values, which Gymnasium's rejects."""

    _elapsed_steps: Any

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._elapsed_steps += 1
        return result if self._elapsed_steps < self._max_episode_steps else (*result[:-2], True, result[-1])


def make_one(creator: Callable[..., Any], kwargs: dict[str, Any], spec: EnvSpec | None = None) -> Any:
    kwargs = deepcopy(kwargs)  # or the copies would share any list among them
    env = creator(**kwargs) if spec is None else gymnasium.make(replace(spec, entry_point=creator), **kwargs)
    # Changed in place, since the wrappers around a time limit must stay around it.
    for layer in layers(env):
        if type(layer) is TimeLimit:
            layer.__class__ = AnyTimeLimit
    return env


def maker(task: Task) -> Callable[[], Any]:
    """A function that makes one copy, here or in a worker."""
    if task.factory is not None:
        return partial(make_one, task.factory, task.kwargs)
    spec = find_spec(task.id)
    with blaming(task.label):
        creator = spec.entry_point if callable(spec.entry_point) else load_env_creator(str(spec.entry_point))
    # The host makes its own checks, and Gymnasium's reject a six-value step.
    limit = task.horizon or spec.max_episode_steps
    bare = replace(spec, max_episode_steps=limit, order_enforce=False, disable_env_checker=True)
    return partial(make_one, creator, task.kwargs, bare)


def examine(task: Task) -> Survey:
    with blaming(task.label):
        return survey(maker(task), task.variant.get("horizon"))


def launch() -> Worker:
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return Worker([sys.executable], {"PYTHONPATH": path}, quiet=False)


def host(task: Task, num_envs: int, seed: np.random.SeedSequence, threads: int) -> Hosted:
    found, factory = task.survey, maker(task)
    settings = task.variant.get("horizon"), FullSeeding(found.habits)
    # A source of randomness that the host cannot seed might start alike in every worker.
    if min(threads, num_envs) > 1 and num_envs * found.step_seconds > SLOW_SECONDS and found.reproducible:
        try:
            return InWorkers(task.label, num_envs, seed, ("operator:call", factory), threads, launch, *settings)
        except FlipsafeError as error:  # the survey has shown that it works here, with the same results
            reason = str(error).partition("\n")[0]
            say_once(task.label, f"cannot be sent to workers, so it runs in this process. {reason}")
    return InProcess(task.label, num_envs, seed, factory, *settings)


def make(task: Task, num_envs: int, seed: np.random.SeedSequence, threads: int = 1) -> Hosted:
    env, found = host(task, num_envs, seed, threads), task.survey
    if not found.reproducible:
        say_once(task.label, f"draws numbers that flipsafe cannot seed, so a rerun gives other results. {USE_SEED}")
    env.dependence, env.gives_clearance = found.dependence, found.gives_clearance
    if env.max_episode_cost is not None and task.max_episode_cost is None and _lengthened(task):
        say_once(task.label, "has a max_episode_cost for shorter episodes. Set env.max_episode_cost for these.")
        env.guard.cap = None
    env.guard.declare(task.max_episode_cost, found.cost_names)
    env.may_report = partial(_may_report, task)
    env.naming_advice = " If yours is rare, list it in the environment's attribute cost_names."
    return env


def _lengthened(task: Task) -> bool:
    registered = find_spec(task.id).max_episode_steps if task.factory is None else None
    return bool(registered and task.horizon and task.horizon > registered)


def _may_report(task: Task, name: str) -> bool:
    with blaming(task.label):
        horizon = task.variant.get("horizon")
        return name in task.survey.spelt_out or reports_cost(maker(task), horizon, task.survey.habits, name)
