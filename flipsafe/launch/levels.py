"""The first half of a flip: sample risk levels, and train a policy at each."""

import math
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from flipsafe.barrier.config import BarrierConfig, ShieldConfig
from flipsafe.conf.defaults import shield_steps
from flipsafe.conf.schema import FlipConfig, TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.launch.local import train_all
from flipsafe.launch.shipping import uses_own_code
from flipsafe.report import console
from flipsafe.risk.mixing import sample_levels
from flipsafe.runner.run import place, try_out
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage import starts
from flipsafe.storage.files import read_json, write_json
from flipsafe.storage.migrations.run_folder import levels_share_a_barrier
from flipsafe.storage.run_files import is_finished
from flipsafe.storage.settings import stored_config, written_config

LEVELS = "levels.json"

Level = float | dict[str, float]  # a limit, or one for each named cost


def draw_levels(config: FlipConfig) -> list[Level]:
    """By default the levels reach up to 4 times the limit, and the lowest is always well under it.

    Those without the shield come last, and reach on to a probability of 1 or to 10 times the cost.
    With `risk.limits`, what is drawn is a multiple of each limit.
    """
    count, risk = config.levels or 0, config.risk
    limit, most = 1.0 if risk.limits else risk.limit, 1.0 if risk.probability else math.inf
    capped = risk.probability and not risk.limits
    high = limit * min(4, 0.75 * count)
    low, high = config.level_range or (0.0, min(high, most) if capped else high)
    rng = np.random.default_rng(stream(config.seed, Stream.LEVELS))
    top = 1.0 if capped else 10 * max(high, limit)
    drawn = sample_levels(count, low, high, rng) + sample_levels(config.unshielded, high, top, rng)
    if not risk.limits:
        return list(drawn)
    multiples = np.array([drawn] * len(risk.limits))
    # Every second level trades one cost against another. The lowest stays low on all of them.
    multiples[:, 1:count:2] = rng.permuted(multiples[:, 1:count:2], axis=1)
    return [
        {name: min(float(multiple) * own, most) for (name, own), multiple in zip(risk.limits.items(), row, strict=True)}
        for row in multiples.T
    ]


def stored_levels(config: FlipConfig) -> list[Level] | None:
    path = Path(str(config.out)) / LEVELS
    if not path.exists():
        return None
    remedy = "Delete it, and the same command draws the same levels again."
    levels = read_json(path, list, remedy=remedy)
    names = config.risk.limits.keys()
    if names and all(isinstance(level, dict) and level.keys() != names for level in levels):
        raise FlipsafeError(f"{config.out} has levels for other costs than risk.limits names. Choose another out.")
    whole = all(isinstance(level, dict if names else int | float) for level in levels)
    if not whole or len(levels) != (config.levels or 0) + config.unshielded:
        raise FlipsafeError(f"{path} does not hold the levels of this config. {remedy}")
    return levels


def plan_runs(config: FlipConfig, task: Task) -> list[TrainConfig]:
    """A prepared run for each level. A folder keeps its levels, so a new limit needs no training.

    The first level learns the barrier, and the other shielded ones train under it.
    """
    folder = Path(str(config.out))
    stored = stored_levels(config)
    shared = TrainConfig(**{field.name: getattr(config, field.name) for field in fields(TrainConfig)})
    # A cluster's nodes may have a GPU that this machine lacks.
    own_device = config.device != "cpu" and config.launcher == "local"
    runs: list[TrainConfig] = []
    # For the levels that have no barrier to learn.
    fewer_steps = config.steps and math.ceil(config.steps / shield_steps(config.risk, task))
    for index, level in enumerate(stored or draw_levels(config)):
        run = replace(
            shared,
            risk=replace(config.risk, limits=level) if isinstance(level, dict) else replace(config.risk, limit=level),
            seed=int(stream(config.seed, Stream.LEVELS, index).generate_state(1)[0]),
            out=str(folder / "levels" / f"{index:02d}"),
        )
        if index >= (config.levels or 0):
            run = replace(run, shield=ShieldConfig(), steps=fewer_steps if config.shield.learns else run.steps)
        elif runs and runs[0].shield.learns and levels_share_a_barrier(written_config(folder)):
            runs.append(place(_under(runs[0], replace(run, steps=fewer_steps)), task, ahead=True))
            continue
        runs.append(place(run, task))
    # Only what the config brings from outside can be refused this late, and a try costs seconds.
    from_outside = task.backend != "native" or uses_own_code(config, task) or starts.named(config) or own_device
    if runs and not stored and from_outside:
        try_out(runs[0] if own_device else replace(runs[0], device="cpu"), task)
    return runs


def _under(first: TrainConfig, run: TrainConfig) -> TrainConfig:
    assert isinstance(first.shield, BarrierConfig)
    # A level that has its copy of the barrier keeps it, though the flip's folder may have moved.
    init = stored_config(Path(str(run.out)))[starts.SHIELD.key] if starts.SHIELD.own(run).exists() else first.out
    env = replace(run.env, action_repeat=first.env.action_repeat)
    return replace(run, env=env, shield=replace(first.shield, init=init, finetune=False))


def train_levels(config: FlipConfig, task: Task, runs: list[TrainConfig]) -> dict[str, str]:
    """Train the runs that are not finished. Returns why each one that failed did, by its folder."""
    write_json(Path(str(config.out)) / LEVELS, [run.risk.limits or run.risk.limit for run in runs])
    pending = [run for run in runs if not is_finished(run)]
    if not pending:
        return {}
    steps = [0] * len(pending)
    with console.progress(f"Training {len(pending)} levels", sum(run.steps or 0 for run in pending)) as advance:

        def tell(wave: list[int], index: int, done: int) -> None:
            steps[wave[index]] = done
            finished = sum(count >= (run.steps or 0) for count, run in zip(steps, pending, strict=True))
            advance(sum(steps), f"{finished} of {len(pending)} done")

        def train(wave: list[int]) -> dict[int, str]:
            causes = train_all([pending[index] for index in wave], task, config, partial(tell, wave)) if wave else {}
            return {wave[index]: cause for index, cause in causes.items()}

        waiting = [index for index, run in enumerate(pending) if _waits(run, pending[0])]
        failed = train([index for index in range(len(pending)) if index not in waiting])
        orphans = "The level that was to learn its barrier failed."
        failed |= dict.fromkeys(waiting, orphans) if 0 in failed else train(waiting)
    if len(failed) == len(runs) and not config.candidates:
        raise FlipsafeError(f"Every level failed. The first: {failed[0]}")
    return {str(pending[index].out): cause for index, cause in sorted(failed.items())}


def _waits(run: TrainConfig, first: TrainConfig) -> bool:
    return starts.SHIELD.location(run) == first.out and not starts.SHIELD.own(run).exists()
