"""From what the user named to policies that fit their task, for `evaluate` and `flip`."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from flipsafe.conf.defaults import Factory, choose_task
from flipsafe.conf.schema import EnvConfig
from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.report import console
from flipsafe.report.compare.sweep import finished_runs, is_sweep
from flipsafe.risk.measures import Risk
from flipsafe.storage.checkpoint import POLICY, Checkpoint
from flipsafe.storage.run_files import check_policy
from flipsafe.storage.sources import Source, open_source

ANONYMOUS = ("<lambda>", "partial")  # names of factories that say nothing of the environment


def open_all(given: Sequence[Any], model: Any = None, functions: Any = ()) -> list[Source]:
    """A run's checkpoints/ folder stands for each policy in it, and a sweep's folder for each finished run."""
    sources = []
    for one in given:
        one = str(one) if isinstance(one, Number | Path) else one
        for each in snapshots(one) or _swept(one) or [one]:
            sources.append(open_source(each, model, functions))
            if sources[-1].path:
                check_policy(sources[-1].name)
    return sources


def snapshots(location: Any) -> list[str]:
    """The policy files in a run's checkpoints/ folder. Empty for anything else."""
    if not isinstance(location, str | Path):
        return []
    folder = Path(location).expanduser()
    found = [] if (folder / POLICY).exists() else [path.name for path in folder.glob("step-*.safetensors")]
    return [str(Path(location) / name) for name in sorted(found, key=lambda name: (len(name), name))]


def _swept(location: Any) -> list[str]:
    if not is_sweep(location):
        return []
    names, left_out = finished_runs(Path(location).expanduser())
    for name, cause in left_out.items():
        console.say(f"Left out {Path(location, name)}: {cause}", "yellow")
    return [str(Path(location, name)) for name in names]


def task_for(checkpoints: Sequence[Checkpoint], env: EnvConfig, factory: Factory | None) -> Task:
    """The task that the config names, or else the checkpoints' own, with the variant that they were made on.

    A checkpoint may name a built-in task, but never a module to import.
    """
    if not checkpoints:
        return choose_task(env, factory)
    first = checkpoints[0]
    if not env.id and factory is None:
        if other := next((c for c in checkpoints if c.task != first.task), None):
            raise FlipsafeError(f"Wrong task: the policies are for both {first.task} and {other.task}.")
        if first.backend == "gym" or first.task not in catalog.BUILT_IN:
            raise FlipsafeError(
                "This policy is for your own environment, and a checkpoint may not choose code to run. "
                f"If you trust the id, add: env=gym {shlex.quote(f'env.id={first.task}')}"
                " (or, in Python, pass its factory)."
            )
    task = choose_task(env, factory, fallback=first.task)
    own = [_as_stored(task, c) for c in checkpoints if c.task == task.id and task.id not in ANONYMOUS] or [task]
    if other_task := next(
        (each for each in own if (each.variant, each.kwargs) != (own[0].variant, own[0].kwargs)), None
    ):
        raise FlipsafeError(
            f"The policies are for both {own[0].label} and {other_task.label}. Set the env keys in which they differ."
        )
    caps = [each.max_episode_cost for each in own if each.max_episode_cost is not None]
    return replace(own[0], max_episode_cost=max(caps, default=None))


def _as_stored(task: Task, checkpoint: Checkpoint) -> Task:
    """The keys that the user set win. A cap was declared for one variant, and says nothing of another."""
    variant, kwargs = checkpoint.variant | task.variant, checkpoint.kwargs | task.kwargs
    same = (variant, kwargs) == (checkpoint.variant, checkpoint.kwargs) and task.backend == "gym"
    cap = checkpoint.max_episode_cost if same and task.max_episode_cost is None else task.max_episode_cost
    return replace(task, variant=variant, kwargs=kwargs, max_episode_cost=cap)


def fit_to(task: Task, sources: Sequence[Source], env: EnvConfig, risk: Risk | None = None) -> list[Checkpoint]:
    """The policies, once it is clear that they and the limits of `risk` fit the task."""
    with closing(catalog.make_env(task, 1, np.random.SeedSequence(0))) as probe:
        catalog.require_costs(probe, risk.limits if risk else ())
        checkpoints = [source.on(probe, task.id, task.backend, env.action_repeat or 1) for source in sources]
    for checkpoint in checkpoints:
        if env.action_repeat not in (None, checkpoint.policy.repeat):
            raise FlipsafeError(
                f"env.action_repeat={env.action_repeat} does not fit a policy that holds each action for "
                f"{checkpoint.policy.repeat} steps. Leave it out."
            )
    return checkpoints
