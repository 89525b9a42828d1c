"""The first half of a flip: sample risk levels, and train a policy at each."""

import json
import math
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from flipsafe.barrier.config import ShieldConfig
from flipsafe.conf.defaults import SHIELD_STEPS
from flipsafe.conf.schema import FlipConfig, TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.train import is_finished, prepare, try_out
from flipsafe.launch.local import train_all
from flipsafe.report import console
from flipsafe.risk.mixing import sample_levels
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage.folder import write_json

LEVELS = "levels.json"


def draw_levels(config: FlipConfig) -> list[float]:
    """By default the levels reach up to 4 times the limit, and the lowest is always well under it.

    Those without the shield come last, and reach on to a probability of 1 or to 10 times the cost.
    """
    count, risk = config.levels or 0, config.risk
    high = risk.limit * min(4, 0.75 * count)
    low, high = config.level_range or (0.0, min(high, 1.0) if risk.probability else high)
    rng = np.random.default_rng(stream(config.seed, Stream.LEVELS))
    top = 1.0 if risk.probability else 10 * max(high, risk.limit)
    return sample_levels(count, low, high, rng) + sample_levels(config.unshielded, high, top, rng)


def plan_runs(config: FlipConfig, task: Task) -> list[TrainConfig]:
    """A prepared run for each level. A folder keeps its levels, so a new limit needs no training."""
    folder = Path(str(config.out))
    levels = json.loads((folder / LEVELS).read_bytes()) if (folder / LEVELS).exists() else draw_levels(config)
    shared = TrainConfig(**{field.name: getattr(config, field.name) for field in fields(TrainConfig)})
    # A cluster's nodes may have a GPU that this machine lacks.
    own_device = config.device != "cpu" and config.launcher == "local"
    runs = []
    for index, level in enumerate(levels):
        run = replace(
            shared,
            risk=replace(config.risk, limit=level),
            seed=int(stream(config.seed, Stream.LEVELS, index).generate_state(1)[0]),
            out=str(folder / "levels" / f"{index:02d}"),
        )
        if index >= (config.levels or 0):
            run = replace(run, shield=ShieldConfig(), steps=run.steps and math.ceil(run.steps / SHIELD_STEPS))
        runs.append(prepare(run, task.factory)[0])
    # Only what the config brings from outside can be refused this late, and a try costs seconds.
    if runs and not (folder / LEVELS).exists() and (task.backend != "native" or config.init or own_device):
        try_out(runs[0] if own_device else replace(runs[0], device="cpu"), task)
    return runs


def train_levels(config: FlipConfig, task: Task, runs: list[TrainConfig]) -> dict[str, str]:
    """Train the runs that are not finished. Returns why each one that failed did, by its folder."""
    write_json(Path(str(config.out)) / LEVELS, [run.risk.limit for run in runs])
    pending = [run for run in runs if not is_finished(run)]
    if not pending:
        return {}
    steps = [0] * len(pending)
    with console.progress(f"Training {len(pending)} levels", sum(run.steps or 0 for run in pending)) as advance:

        def tell(index: int, done: int) -> None:
            steps[index] = done
            finished = sum(count >= (run.steps or 0) for count, run in zip(steps, pending, strict=True))
            advance(sum(steps), f"{finished} of {len(pending)} done")

        failed = train_all(pending, task, config, tell)
    if len(failed) == len(runs) and not config.candidates:
        raise FlipsafeError(f"Every level failed. The first: {failed[0]}")
    return {str(pending[index].out): cause for index, cause in failed.items()}
