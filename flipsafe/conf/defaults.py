"""Fills in what a config leaves to the task: by task family, never by single task."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

import yaml

from flipsafe.algos import AlgoConfig
from flipsafe.algos.common.config import ProximalConfig
from flipsafe.barrier.config import BarrierConfig, ShieldConfig
from flipsafe.conf.schema import DEFAULT_TASK, EnvConfig, JobConfig, TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.models.config import MLP
from flipsafe.risk.measures import Risk

Factory = Callable[[], Any]
Training = TypeVar("Training", bound=TrainConfig)
Settings = TypeVar("Settings", bound=TrainConfig | EnvConfig | AlgoConfig | ShieldConfig)

SMALLEST_BATCH = 1024  # decisions


def choose_task(env: EnvConfig, factory: Factory | None = None, fallback: str = DEFAULT_TASK) -> Task:
    if factory is not None:
        fallback = getattr(factory, "__name__", type(factory).__name__)
    elif env.backend == "gym":
        fallback = ""
    task = catalog.resolve(env.id or fallback, env.backend, env.python, factory)
    variant = {key: getattr(env, key) for key in catalog.VARIANT_KEYS if getattr(env, key) is not None}
    return replace(task, variant=variant, kwargs=dict(env.kwargs), max_episode_cost=env.max_episode_cost)


def thread_count(config: JobConfig) -> int:
    if config.threads:
        return config.threads
    from loky import cpu_count  # honours a container's quota; imported late, to keep --help quick

    return cpu_count()


def inherit(config: Training, stored: dict[str, Any]) -> Training:
    """Open values take those that a folder has `stored`, so that a run ends as it began."""
    env = _fill(config.env, {key: stored.get(f"env.{key}") for key in ("action_repeat", "num_envs")})
    algo = _fill(config.algo, {key: stored.get(f"algo.{key}") for key in asdict(config.algo)})
    shield = _fill(config.shield, {key: stored.get(f"shield.{key}") for key in ("caution", "charge_falls")})
    return _fill(
        replace(config, env=env, algo=algo, shield=shield), {key: stored.get(key) for key in ("steps", "rollout")}
    )


@cache
def _presets() -> dict[str, dict[str, Any]]:
    return yaml.safe_load((files("flipsafe.conf") / "presets.yaml").read_bytes())


def preset(family: str, repeat: int | None = None, gpu: bool = False) -> dict[str, Any]:
    """The steps, the action repeat, the sizes of batches and the algorithm's values for a family of tasks."""
    general, own = _presets()["general"], _presets().get(family, {})
    algo = general["algo"] | own.get("algo", {}) | (own.get("algo_without_repeat", {}) if repeat == 1 else {})
    shield = general["shield"] | own.get("shield", {})
    larger = own.get("gpu", {}) if gpu else {}
    return general | own | larger | {"algo": algo | larger.get("algo", {}), "shield": shield}


def _preset_of(config: TrainConfig, task: Task) -> dict[str, Any]:
    plain = type(config.model) is MLP and not isinstance(config.shield, BarrierConfig)
    gpu = config.device != "cpu" and plain and isinstance(config.algo, ProximalConfig)
    return preset(task.family, config.env.action_repeat, gpu)


def tune(config: Training, task: Task) -> Training:
    """Fill in the open values of the algorithm and the shield. A flip leaves the margin to its levels."""
    values = _preset_of(config, task)
    algo = _fill(config.algo, values["algo"] | {"margin": None})
    return replace(config, algo=algo, shield=_fill(config.shield, values["shield"]))


def as_named(config: Training, task: Task) -> Training:
    """What a default folder is named after. A run may move between devices, so the name cannot follow them."""
    return tune(replace(config, device="cpu"), task)


def _fill(group: Settings, values: dict[str, Any]) -> Settings:
    return replace(group, **{key: values[key] for key, x in vars(group).items() if x is None and key in values})


def shield_steps(risk: Risk, task: Task) -> int:
    """A barrier's rarest errors take the longest to find. A limit of 0 cannot be proved, so it asks for no more."""
    limit = min((single.limit or 1 for single in risk.constraints() if single.binary), default=1)
    return max(times for chance, times in preset(task.family)["shield_steps"].items() if limit <= chance)


def settle(config: TrainConfig, task: Task) -> TrainConfig:
    """The config with every None that bears on the result replaced by its value for this task."""
    config.algo.check_risk(config.risk)
    values = _preset_of(config, task)
    repeat = config.env.action_repeat or values["action_repeat"]
    shield = config.shield
    if config.algo.needs_shield and not isinstance(shield, BarrierConfig):
        shield = BarrierConfig()
    steps = int(config.steps or values["steps"] * (shield_steps(config.risk, task) if shield.learns else 1))
    algo = _fill(config.algo, values["algo"])

    sizes = values["sizes"]
    batch = min(max(steps // (repeat * sizes["updates"]), SMALLEST_BATCH), sizes["largest_batch"])
    most = sizes["most_envs"] if task.backend == "native" else min(sizes["most_envs"], catalog.width(task))
    envs = config.env.num_envs or min(2 ** int(math.log2(batch / sizes["shortest_rollout"])), most)
    return replace(
        config,
        env=replace(config.env, id=task.id, backend=task.backend, action_repeat=repeat, num_envs=envs),
        algo=algo,
        shield=_fill(shield, values["shield"]),
        steps=steps,
        rollout=config.rollout or max(batch // envs, 8),
    )
