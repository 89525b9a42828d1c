"""`flipsafe train`: train one policy, then measure it on fresh episodes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from flipsafe.algos.common.constraint import part_tag
from flipsafe.conf.defaults import Factory, thread_count
from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.report import console
from flipsafe.report.publish import publish
from flipsafe.risk.measures import Risk, standard_measures
from flipsafe.risk.results import PolicyResult
from flipsafe.runner.assessment import assess, save_evaluation, watched
from flipsafe.runner.callbacks import Callback, CallbackLike, Evaluated, build_callbacks
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.run import fitted, place, task_of
from flipsafe.runner.seeds import Stream, stream
from flipsafe.runner.statistics import evaluation_metrics
from flipsafe.runner.trainer import Row
from flipsafe.storage.checkpoint import Checkpoint
from flipsafe.storage.evaluated import is_evaluated, mark_evaluated
from flipsafe.storage.files import replacing
from flipsafe.storage.folder import EVALUATION
from flipsafe.storage.identity import Identity, identify
from flipsafe.storage.run_files import finish_marker, is_finished


def train(
    config: TrainConfig | None = None, factory: Factory | None = None, callbacks: Sequence[CallbackLike] = ()
) -> PolicyResult:
    """Train, or resume the run in `config.out`. `factory` makes one of the user's own environments."""
    config = config or TrainConfig()
    config.check()
    hooks = build_callbacks(config, callbacks)
    return _train(*_placed(config, factory), hooks)


def train_once(config: TrainConfig) -> None:
    """A job of a sweep. Resuming the sweep does not evaluate its finished runs again."""
    config.check()
    hooks = build_callbacks(config)
    config, task, identity = _placed(config, None)
    if is_finished(config) and is_evaluated(config):
        console.say(f"{config.out} is finished and evaluated already.")
    else:
        _train(config, task, identity, hooks)
        mark_evaluated(config)


def _placed(config: TrainConfig, factory: Factory | None) -> tuple[TrainConfig, Task, Identity]:
    task = task_of(config, factory)
    identity = identify(config, task)
    return place(config, task, identity), task, identity


def _train(config: TrainConfig, task: Task, identity: Identity, hooks: list[Callback]) -> PolicyResult:
    folder, risk, say = Path(str(config.out)), config.risk, partial(console.say, style="yellow")
    with ExitStack() as holding:
        with ExitStack() as bar:
            advance = bar.enter_context(console.progress("Training", config.steps or 1))

            def tell(row: Row) -> None:
                advance(row["steps"], _status(row, risk))

            def watch(evaluator: Evaluator) -> AbstractContextManager[Evaluator]:
                bar.close()
                return watched(evaluator, "Calibrating")

            holding.enter_context(fitted(config, task, tell, hooks, identity, say, watch=watch))
        marker = finish_marker(folder)
        steps = int(marker["steps"])
        if (reason := marker.get("stopped")) is not None:
            why = reason and f" ({reason})"
            say(f"A callback stopped the training at step {steps:,}{why}. The same command resumes it.")
        if marker["warning"]:
            say(marker["warning"])
        policy = Checkpoint.load(folder, config.model).policy
        evaluator = Evaluator(task, standard_measures(risk), thread_count(config))
        seed = stream(config.seed, Stream.FINAL, steps)
        result = assess(policy, risk, str(folder), evaluator, config.episodes, seed, folder)
        with replacing(folder, "evaluation", EVALUATION):
            save_evaluation(result)
            publish(result)
        for hook in hooks:
            metrics = evaluation_metrics(result.evaluation, risk)
            hook.on_evaluation(Evaluated(config, steps, metrics, policy, result.evaluation, final=True))
    return result


def _status(row: Row, risk: Risk) -> str:
    words = [f"return {row['episode/return']:.4g}"] if "episode/return" in row else []
    for single in risk.constraints():
        if (estimate := row.get(part_tag("risk/estimate", single))) is not None:
            words.append(f"{single.part or 'risk'} {single.format(estimate)}  limit {single.format(single.limit)}")
    return "  ".join(words)
