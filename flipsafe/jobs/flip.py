"""`flipsafe flip`: from policies at many risk levels to a certified mixture of two."""

import hashlib
import json
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from flipsafe.conf.defaults import Factory, choose_task, default_folder, episodes_for, inherit, thread_count, tune
from flipsafe.conf.schema import FlipConfig, TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.evaluate import measure, task_for
from flipsafe.launch.levels import plan_runs, train_levels
from flipsafe.launch.local import check_launcher
from flipsafe.policies.base import Policy
from flipsafe.policies.mixture import Mixture
from flipsafe.report.publish import publish_flip
from flipsafe.risk.certificate import Measure, Weights, certify_episode_coin, certify_step_coin
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import standard_measures
from flipsafe.risk.results import Candidate, FlipResult
from flipsafe.runner.assessment import watched
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage.checkpoint import POLICY, Checkpoint, policy_path
from flipsafe.storage.folder import (
    ALWAYS_FREE,
    POLICY_RESULTS,
    check_folder,
    claim,
    set_aside,
    stored_config,
    write_json,
)

DEFAULT_LEVELS = 6
# What may change on a finished sweep.
FREE = frozenset(
    {"risk.limit", "coin", "candidates", "episodes", "max_episodes", "launcher", "address"}
    | {"steps", "checkpoints", "device"}
)


def flip(config: FlipConfig | None = None, factory: Factory | None = None) -> FlipResult:
    """Train the levels, mix two policies, certify and validate. See `FlipResult.certified` for the outcome."""
    config, task, given = _prepare(config or FlipConfig(), factory)
    folder, risk = Path(str(config.out)), config.risk
    runs = plan_runs(config, task)
    repeats = {checkpoint.policy.repeat for checkpoint in given} | {run.env.action_repeat for run in runs}
    if config.coin == "step" and len(repeats) > 1:
        raise FlipsafeError(f"coin=step needs policies with one action repeat, but these have {repeats}.")

    with claim(folder, config, FREE):
        failures = train_levels(config, task, runs) if runs else {}
        trained = [run for run in runs if run.out not in failures]
        policies = [c.policy for c in (*given, *(Checkpoint.load(str(run.out)) for run in trained))]
        evaluator = Evaluator(task, standard_measures(risk), thread_count(config))
        episodes = int(config.episodes or episodes_for(risk, task))
        result = FlipResult(task.id, risk, config.coin, _select(config, trained, policies, evaluator, episodes), folder)
        result.failures = failures

        def mixture(weights: Weights) -> Mixture:
            return Mixture([policies[index] for index in weights], list(weights.values()), config.coin)

        certify = certify_episode_coin if config.coin == "episode" else certify_step_coin
        evaluations = [candidate.evaluation for candidate in result.candidates]
        result.certificate = certify(risk, evaluations, _weigher(config, evaluator, mixture), int(config.max_episodes))

        _clear_earlier_mixture(folder)
        if result.certificate:
            checkpoint = Checkpoint(mixture(result.certificate.weights), task.id, task.backend, risk)
            seed = stream(config.seed, Stream.VALIDATION)
            episodes = max(episodes, result.certificate.episodes)
            result.validation = measure(checkpoint, str(folder), evaluator, episodes, seed, folder)
            checkpoint.save(folder / POLICY)
        write_json(folder / "flip.json", result.summary())
        publish_flip(result)
    return result


def _prepare(config: FlipConfig, factory: Factory | None) -> tuple[FlipConfig, Task, list[Checkpoint]]:
    config.check()
    check_launcher(config)
    given = [Checkpoint.load(name) for name in config.candidates]
    task = task_for(given, config.env, factory) if given else choose_task(config.env, factory)
    config = replace(
        config,
        env=replace(config.env, id=task.id, backend=task.backend),
        candidates=[str(name) for name in config.candidates],
        levels=config.levels if config.levels is not None else 0 if given else DEFAULT_LEVELS,
        level_range=config.level_range and [float(level) for level in config.level_range],
    )
    # The default levels follow from the limit, so another limit gets a sweep of its own unless `out` says not.
    free = (FREE - {"risk.limit", "candidates"}) | ALWAYS_FREE
    words = "flip", task.id, f"{config.risk.name}{config.risk.limit:g}"
    folder = Path(config.out or default_folder(tune(config, task), *words, free=free)).expanduser()
    config = replace(tune(inherit(config, stored_config(folder)), task), out=str(folder))
    check_folder(folder, config, FREE)
    if any(Path(name).resolve() in (folder.resolve(), (folder / POLICY).resolve()) for name in config.candidates):
        raise FlipsafeError(f"{config.out} cannot be both a candidate and the out folder.")
    return config, task, given


def _select(
    config: FlipConfig, trained: list[TrainConfig], policies: list[Policy], evaluator: Evaluator, episodes: int
) -> list[Candidate]:
    """Measure every candidate. All meet the same layouts, which sharpens their differences."""
    names = [*config.candidates, *(str(run.out) for run in trained)]
    levels = [*(None for _ in config.candidates), *(run.risk.limit for run in trained)]
    with watched(evaluator, "Measuring candidates") as evaluator:
        return [
            Candidate(name, level, evaluator.play(policy, episodes, stream(config.seed, Stream.SELECTION)))
            for name, level, policy in zip(names, levels, policies, strict=True)
        ]


def _weigher(config: FlipConfig, evaluator: Evaluator, mixture: Callable[[Weights], Mixture]) -> Measure:
    calls = count()
    # A candidate may be a mixture whose own weight was fitted under this seed, and must not meet those episodes.
    own_key = zlib.crc32(b"".join(policy_path(name).read_bytes() for name in config.candidates))

    def weigh(weights: Weights, episodes: int) -> Evaluation:
        with watched(evaluator, "Certifying") as own:
            return own.play(mixture(weights), episodes, stream(config.seed, Stream.WEIGHING, own_key, next(calls)))

    return weigh


def _clear_earlier_mixture(folder: Path) -> None:
    if (folder / "flip.json").exists():
        text = (folder / "flip.json").read_bytes()
        label = f"limit-{float(json.loads(text)['risk']['limit']):g}-{hashlib.sha256(text).hexdigest()[:6]}"
        set_aside(folder, label, [*POLICY_RESULTS, "flip.json"])
    elif (folder / "episodes.csv").exists():
        set_aside(folder, "cut-short", POLICY_RESULTS)
