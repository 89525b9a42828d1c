"""`flipsafe evaluate`: measure policies on fresh episodes."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flipsafe.barrier.calibration import with_threshold
from flipsafe.conf.defaults import Factory, thread_count
from flipsafe.conf.schema import EvaluateConfig
from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import ModelConfig
from flipsafe.policies.base import Policy
from flipsafe.policies.shielded import Shielded
from flipsafe.report import console
from flipsafe.report.compare.comparison import Comparison
from flipsafe.report.compare.sweep import finished_runs, is_sweep, read_sweep
from flipsafe.report.publish import SWEEP_FILES, publish, publish_comparison, publish_groups, write_report
from flipsafe.risk.measures import Cost, NoRisk, Risk, budget_of, standard_measures
from flipsafe.risk.results import PolicyResult
from flipsafe.runner.assessment import assess, calibrate, has_shield, save_evaluation, watched
from flipsafe.runner.callbacks import Callback, CallbackLike, Evaluated, build_callback, started
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.opening import fit_to, open_all, snapshots, task_for
from flipsafe.runner.seeds import Stream, stream
from flipsafe.runner.statistics import evaluation_metrics
from flipsafe.storage.checkpoint import POLICY, Checkpoint
from flipsafe.storage.evaluated import is_evaluated, mark_evaluated
from flipsafe.storage.files import own_files, replacing
from flipsafe.storage.folder import POLICY_RESULTS, claim, default_folder
from flipsafe.storage.sources import Source

MOST_REPORTS = 5  # in a longer list, the runs get no page of their own
UNNAMED = frozenset({"video"})  # no part of a default folder's name
FREE = UNNAMED | {"episodes", "risk", "threshold"}  # may change in one folder, since the earlier results are kept


class Subject(NamedTuple):
    source: Source
    policy: Policy
    task: Task
    risk: Risk


def evaluate(
    config: EvaluateConfig, factory: Factory | None = None, callbacks: Sequence[CallbackLike] = ()
) -> PolicyResult | list[PolicyResult] | Comparison:
    """Evaluate `config.checkpoint`.

    A list, or a run's checkpoints/ folder, gives a list of results. A sweep's folder gives what `compare` does.
    """
    config.check()
    hooks = [build_callback(given) for given in (*config.callbacks, *callbacks)]
    threshold = "off" if config.threshold is False else config.threshold
    config = replace(config, episodes=config.episodes and int(config.episodes), threshold=threshold)
    if is_sweep(config.checkpoint):
        return _evaluate_sweep(config, factory, hooks)
    return _evaluate(config, factory, hooks)


def _evaluate(
    config: EvaluateConfig, factory: Factory | None, hooks: list[Callback], reported: bool = True
) -> PolicyResult | list[PolicyResult]:
    listed = isinstance(config.checkpoint, list | tuple)
    sources = open_all(config.checkpoint if listed else [config.checkpoint], config.model, config.functions)
    subjects = [_subject(source, config, factory) for source in sources]

    # A folder of checkpoints keeps its own name, so that the command still fits its `out` when the run has grown.
    whole_folder = not listed and bool(snapshots(config.checkpoint))
    names = [str(config.checkpoint)] if whole_folder else [source.name for source in sources]
    config = _as_stored(config, names if listed else names[0], sources[0].stem)
    folder = Path(str(config.out))

    with claim(folder, config, FREE), started(hooks, config):  # type: ignore[arg-type]
        if listed or whole_folder:
            return _compare(subjects, config, folder, hooks)
        subject = _with_shield_set(subjects[0], config)
        result = _measure(subject, config, folder, reported)
        with replacing(folder, "evaluation", POLICY_RESULTS, leave=[POLICY] if config.threshold else []):
            _save(subject, config, result)
            if reported:
                publish(result, config.video)
        _tell(hooks, config, subject, result)
        return result


def _as_stored(config: EvaluateConfig, checkpoint: str | list[str], stem: str) -> EvaluateConfig:
    """With its folder chosen, and without code, which has no place in config.yaml."""
    config = replace(config, checkpoint=checkpoint, model=None, functions=[], callbacks=[])
    folder = Path(config.out or default_folder(config, "evaluation", stem, free=UNNAMED)).expanduser()
    return replace(config, out=str(folder))


def _evaluate_sweep(config: EvaluateConfig, factory: Factory | None, hooks: list[Callback]) -> Comparison:
    """Each finished run gets an evaluation of its own, under its name. One that fails does not stop the others."""
    root = Path(config.checkpoint)
    names, left_out = finished_runs(root.expanduser())
    out, failures = Path(str(_as_stored(config, str(root), root.name).out)), {}
    # Only an instance of a model or measure shows whether it has been edited. A callback must see every evaluation.
    unchecked = config.model and not isinstance(config.model, ModelConfig)
    reusable = not (unchecked or factory or config.env.backend == "gym" or config.functions or hooks)
    with own_files(out, SWEEP_FILES):
        for number, name in enumerate(names, 1):
            own, done = replace(config, checkpoint=str(root / name), out=str(out / name)), "evaluated already"
            try:
                if not (reusable and is_evaluated(own)):
                    result = _evaluate(own, factory, hooks, reported=config.video)
                    assert isinstance(result, PolicyResult)
                    if reusable:
                        mark_evaluated(own)
                    done = result.verdict
            except FlipsafeError as error:
                failures[name] = done = str(error)
            console.say(f"{number} of {len(names)}, {name}: {done}", "yellow" if name in failures else None)
        if not (evaluated := set(names) - failures.keys()):
            with suppress(OSError):
                out.rmdir()  # if it is empty
            raise FlipsafeError(f"No run under {root} could be evaluated. The first: {failures[names[0]]}")
        runs, unread = read_sweep(out)
        left_out |= failures | {name: cause for name, cause in unread.items() if name in evaluated}
        comparison = Comparison.ordered([run for run in runs if run.name in evaluated], out, left_out)
        publish_groups(comparison)
    return comparison


def _compare(
    subjects: list[Subject], config: EvaluateConfig, folder: Path, hooks: list[Callback]
) -> list[PolicyResult]:
    results, reported = [], len(subjects) <= MOST_REPORTS or config.video
    earlier = [path.parent.name for path in folder.glob("[0-9]*-*/evaluation.json")]
    with replacing(folder, "evaluation", [*POLICY_RESULTS, "comparison.csv", *earlier]):
        for number, given in enumerate(subjects, 1):
            subject = _with_shield_set(given, config)
            result = _measure(subject, config, folder / f"{number}-{subject.source.stem}", reported)
            result.out.mkdir(exist_ok=True)
            _save(subject, config, result)
            if reported:
                write_report(result, config.video)
            results.append(result)
            if _tell(hooks, config, subject, result).stops:
                break
        publish_comparison(results, folder)
    return results


def _evaluator(task: Task, measures: list[Risk], config: EvaluateConfig) -> Evaluator:
    return Evaluator(task, measures, thread_count(config), config.actions == "sampled", config.env.num_envs)


def _with_shield_set(subject: Subject, config: EvaluateConfig) -> Subject:
    _, policy, task, risk = subject
    if config.threshold == "calibrate":
        assert isinstance(policy, Shielded)
        with watched(_evaluator(task, [risk], config), "Calibrating") as evaluator:
            policy = calibrate(policy, risk, evaluator, config.episodes, config.seed)
    elif config.threshold:
        policy = with_threshold(policy, None if config.threshold == "off" else float(config.threshold))
    return subject._replace(policy=policy)


def _measure(subject: Subject, config: EvaluateConfig, out: Path, pictures: bool = True) -> PolicyResult:
    source, policy, task, risk = subject
    evaluator = _evaluator(task, standard_measures(risk, config.budget), config)
    seed = stream(config.seed, Stream.EVALUATION)
    result = assess(policy, risk, source.name, evaluator, config.episodes, seed, out, pictures)
    return replace(result, threshold="off") if config.threshold == "off" else result


def _save(subject: Subject, config: EvaluateConfig, result: PolicyResult) -> None:
    """With another threshold, the verdict is on a policy that no file holds yet."""
    save_evaluation(result)
    if config.threshold:
        Checkpoint.of(subject.policy, subject.task, subject.risk).save(result.out / POLICY)
        console.say(f"Policy ({result.shield}): {result.out / POLICY}")


def _tell(hooks: list[Callback], config: Any, subject: Subject, result: PolicyResult) -> Evaluated:
    """The event's `steps` are those in the name of a file of checkpoints/, and else 0."""
    steps = re.fullmatch(r"step-(\d+)", subject.source.stem)
    metrics = evaluation_metrics(result.evaluation, result.risk if result.judged else NoRisk())
    event = Evaluated(config, int(steps[1]) if steps else 0, metrics, subject.policy, result.evaluation, final=True)
    for hook in hooks:
        hook.on_evaluation(event)
    return event


def _subject(source: Source, config: EvaluateConfig, factory: Factory | None) -> Subject:
    """Raises whatever is wrong with one policy, before anything is written."""
    task = task_for([source.stored] if source.stored else [], config.env, factory)
    risk = config.risk_for(source.stored.risk if source.stored else Cost())
    if config.risk and config.budget is not None and budget_of(risk) not in (None, config.budget):
        raise FlipsafeError(
            f"budget={config.budget:g} differs from risk.budget={budget_of(risk):g}. Set only the latter."
        )
    (checkpoint,) = fit_to(task, [source], config.env, risk)
    if config.video:
        _require_scene(task)
    if config.threshold is not None:
        _require_shield(source.name, checkpoint.policy, risk, config.threshold == "calibrate")
    return Subject(source, checkpoint.policy, task, risk)


def _require_shield(name: str, policy: Policy, risk: Risk, calibrating: bool) -> None:
    if not has_shield(policy):
        raise FlipsafeError(f"{name} has no shield whose threshold could be set.")
    if calibrating and not isinstance(policy, Shielded):
        raise FlipsafeError(f"{name} is a mixture. For another limit, run its flip again with that limit.")
    if calibrating and not risk.constraints():
        raise FlipsafeError("threshold=calibrate needs a limit, such as risk=chance risk.limit=0.001.")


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
