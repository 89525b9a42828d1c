"""Fills in what a config leaves to the task: by task family, never by single task."""

import hashlib
import math
import os
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from flipsafe.algos.settings import Assured, BarrierConfig
from flipsafe.conf.schema import DEFAULT_TASK, EnvConfig, JobConfig, TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.risk.measures import Chance, Risk

Factory = Callable[[], Any]

UPDATES = 400  # a short run takes smaller batches, to get about this many
SMALLEST_BATCH, LARGEST_BATCH = 1024, 16_384  # decisions
SHORTEST_ROLLOUT = 32


def choose_task(env: EnvConfig, factory: Factory | None = None, fallback: str = DEFAULT_TASK) -> Task:
    if factory is not None:
        fallback = getattr(factory, "__name__", type(factory).__name__)
    elif env.backend == "gym":
        fallback = ""
    return catalog.resolve(env.id or fallback, env.backend, env.python, factory)


def thread_count(config: JobConfig) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return config.threads or cores or 1


def episodes_for(risk: Risk, task: Task) -> int:
    """Enough episodes to show that a risk somewhat under its limit is under it, if the task is quick."""
    if task.backend == "official":
        return 100
    rare = isinstance(risk, Chance) and risk.limit > 0
    return min(max(1000, math.ceil(30 / risk.limit)), 30_000) if rare else 1000


def settle(config: TrainConfig, task: Task) -> TrainConfig:
    """The config with every None that bears on the result replaced by its value for this task."""
    built_in = task.backend != "gym"
    wheeled = built_in and re.match("Safety(Point|Car)", task.id)
    repeat = config.env.action_repeat or (4 if wheeled else 1)
    steps = 10_000_000 if built_in and task.id.startswith("Safety") else 1_000_000
    shield = config.shield
    if isinstance(config.algo, Assured) and not isinstance(shield, BarrierConfig):
        shield = BarrierConfig()
    steps = int(config.steps or steps * (3 if isinstance(shield, BarrierConfig) else 1))

    batch = min(max(steps // (repeat * UPDATES), SMALLEST_BATCH), LARGEST_BATCH)
    envs = config.env.num_envs or min(2 ** int(math.log2(batch / SHORTEST_ROLLOUT)), 256, catalog.width(task))
    return replace(
        config,
        env=replace(config.env, id=task.id, backend=task.backend, action_repeat=repeat, num_envs=envs),
        shield=shield,
        steps=steps,
        rollout=config.rollout or max(batch // envs, 8),
        episodes=int(config.episodes or episodes_for(config.risk, task)),
    )


def default_folder(config: JobConfig, *words: str, free: frozenset[str] = frozenset()) -> str:
    """A readable name that the same command finds again, and that no other config shares."""
    fixed = sorted((key, value) for key, value in flatten(asdict(config)).items() if key not in free)
    digest = hashlib.sha256(repr(fixed).encode()).hexdigest()[:6]
    return "runs/" + re.sub(r"[^\w.-]+", "_", "-".join([*words, f"seed{config.seed}", digest]))


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the dotted keys that the command line uses."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
