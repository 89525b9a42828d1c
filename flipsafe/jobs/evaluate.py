"""`flipsafe evaluate`: measure saved policies on fresh episodes."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from flipsafe.conf.defaults import Factory, choose_task, default_folder, thread_count
from flipsafe.conf.schema import EnvConfig, EvaluateConfig
from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.report.comparison import Comparison
from flipsafe.report.publish import publish, publish_comparison, read_history, write_report
from flipsafe.risk.measures import standard_measures
from flipsafe.risk.results import PolicyResult
from flipsafe.runner.assessment import assess, save_evaluation
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage.checkpoint import Checkpoint, check_fit
from flipsafe.storage.folder import ALWAYS_FREE, claim

RECORDED = 6  # episodes
MOST_REPORTS = 5  # in a longer list, the runs get no page of their own
FREE = frozenset({"video"})


def evaluate(config: EvaluateConfig, factory: Factory | None = None) -> PolicyResult | list[PolicyResult]:
    """Evaluate `config.checkpoint`. A list of checkpoints gives a list of results, and a comparison."""
    config.check()
    several = isinstance(config.checkpoint, list | tuple)
    names = [str(name) for name in (config.checkpoint if several else [config.checkpoint])]
    checkpoints = [Checkpoint.load(name) for name in names]
    tasks = [task_for([checkpoint], config.env, factory) for checkpoint in checkpoints]
    if config.video:
        for task in {task.id: task for task in tasks}.values():
            _require_scene(task)
    config = replace(config, checkpoint=names if several else names[0], episodes=int(config.episodes))
    out = config.out or default_folder(config, "evaluation", Path(names[0]).stem, free=FREE | ALWAYS_FREE)
    folder = Path(out).expanduser()

    with claim(folder, replace(config, out=str(folder)), FREE):
        results, reported = [], len(names) <= MOST_REPORTS or config.video
        for index, (name, checkpoint, task) in enumerate(zip(names, checkpoints, tasks, strict=True)):
            measures = standard_measures(checkpoint.risk, config.budget)
            evaluator = Evaluator(
                task, measures, thread_count(config), config.actions == "sampled", config.env.num_envs
            )
            own = folder / f"{index + 1}-{Path(name).stem}" if several else folder
            own.mkdir(exist_ok=True)
            seed = stream(config.seed, Stream.EVALUATION)
            result = measure(checkpoint, name, evaluator, int(config.episodes), seed, own, reported)
            if not several:
                publish(result, config.video)
                return result
            if reported:
                write_report(result, config.video)
            results.append(result)
        histories = [read_history(Path(name).expanduser()) for name in names]
        publish_comparison(Comparison(results, histories, folder, reported))
    return results


def task_for(checkpoints: Sequence[Checkpoint], env: EnvConfig, factory: Factory | None) -> Task:
    """The task that the config names, or else the checkpoints' own, once it is clear that they fit it.

    A checkpoint may name a built-in task, but never a module to import.
    """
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
    for checkpoint in checkpoints:
        if env.action_repeat not in (None, checkpoint.policy.repeat):
            raise FlipsafeError(
                f"env.action_repeat={env.action_repeat} does not fit a policy that holds each action for "
                f"{checkpoint.policy.repeat} steps. Leave it out."
            )
    # A built-in task's spaces never change, so only another task needs a look.
    if strangers := [c for c in checkpoints if task.backend == "gym" or c.task != task.id]:
        with closing(catalog.make_env(task, 1, np.random.SeedSequence(0))) as probe:
            for checkpoint in strangers:
                check_fit(checkpoint, probe, task.id)
    return task


def measure(
    checkpoint: Checkpoint,
    name: str,
    evaluator: Evaluator,
    episodes: int,
    seed: np.random.SeedSequence,
    folder: Path,
    pictures: bool = True,
) -> PolicyResult:
    """Play the episodes, and write evaluation.json and episodes.csv. `pictures` gathers what a report draws."""
    result = assess(checkpoint.policy, checkpoint.risk, name, evaluator, episodes, seed, folder, pictures)
    save_evaluation(result)
    return result


def _require_scene(task: Task) -> None:
    if task.backend == "native":
        with closing(catalog.make_env(task, 1, np.random.SeedSequence(0))) as probe:
            probe.reset()
            if probe.scene(0):
                return
    raise FlipsafeError(
        f"video=true needs a view from above, and {task.id} has none on the {task.backend} back end. "
        "The native navigation tasks and Planning2D-v0 have one."
    )
