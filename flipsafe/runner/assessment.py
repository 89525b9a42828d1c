"""What the jobs do with an evaluator: judge a policy, store the outcome, and calibrate a shield."""

import csv
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from flipsafe.barrier.calibration import EVENTS, choose_threshold, extrapolate_threshold
from flipsafe.envs.catalog import Task
from flipsafe.policies.base import Policy
from flipsafe.policies.shielded import Shielded
from flipsafe.report import console
from flipsafe.report.danger import danger_map
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import NoRisk, Risk, measured
from flipsafe.risk.results import PolicyResult
from flipsafe.risk.stopping import episodes_to_extrapolate, episodes_to_prove, until_events
from flipsafe.runner.evaluator import Evaluator, Recorder
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage.files import write_bytes, write_json

RECORDED = 6  # episodes


@contextmanager
def watched(evaluator: Evaluator, title: str, least: int = 1) -> Iterator[Evaluator]:
    """The evaluator with a progress bar, whose end moves on whenever more episodes are called for."""
    done, expected, lock = 0, 0, threading.Lock()
    with console.progress(title, 1) as show:

        def expect(episodes: int) -> None:
            nonlocal expected
            expected += episodes

        def advance(episodes: int) -> None:
            nonlocal done
            with lock:
                done += episodes
                total = max(expected, least)
                show(done / total, f"{done:,} of {total:,} episodes")

        yield replace(evaluator, expect=expect, advance=advance)


def assess(
    policy: Policy,
    risk: Risk,
    name: str,
    evaluator: Evaluator,
    episodes: float | None,
    seed: np.random.SeedSequence,
    folder: Path,
    pictures: bool = True,
) -> PolicyResult:
    """Play `episodes`, or without a number until the verdict is decided. `pictures` gathers what a report draws."""
    recorder = Recorder(RECORDED if pictures else 0)
    # Under another budget than the limit's there is no verdict to wait for.
    judged = risk if measured(risk, evaluator.measures) else NoRisk()
    with watched(evaluator, "Evaluating", int(episodes or episodes_to_prove(judged))) as evaluator:
        if episodes:
            evaluation = evaluator.play(policy, int(episodes), seed, recorder)
        else:
            evaluation = evaluator.decide(policy, judged, seed, recorder)
    return result_of(policy, risk, name, evaluator.task, evaluation, folder, recorder)


def result_of(
    policy: Policy, risk: Risk, name: str, task: Task, evaluation: Evaluation, folder: Path, recorder: Recorder
) -> PolicyResult:
    danger = danger_map(policy, task) if recorder.recordings else None
    shown = recorder.recordings, danger, has_shield(policy), task.cost_meaning, threshold_of(policy)
    return PolicyResult(name, task.label, risk, evaluation, folder, *shown)


def has_shield(policy: Policy) -> bool:
    return any(isinstance(leaf, Shielded) for _, leaf in policy.leaves())


def threshold_of(policy: Policy) -> float | None:
    return policy.threshold if isinstance(policy, Shielded) else None


def save_evaluation(result: PolicyResult) -> None:
    """Write episodes.csv and evaluation.json. The caller keeps any earlier ones."""
    columns = result.evaluation.columns
    names = list(dict.fromkeys(["return", "cost", "length", *columns]))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(names)
    np.savetxt(text, np.column_stack([columns[name] for name in names]), fmt="%.12g", delimiter=",")
    write_bytes(result.out / "episodes.csv", text.getvalue().encode())
    write_json(result.out / "evaluation.json", result.summary())


def calibrate(
    policy: Shielded, risk: Risk, evaluator: Evaluator, episodes: float | None, seed: int, loosen: bool = True
) -> Shielded:
    """A threshold at which an evaluation of `episodes`, or one that plays until it is decided, should pass."""
    # Less than the final evaluation gets, so that what passes here leaves it room.
    budget = replace(evaluator.budget, usual=max(evaluator.budget.usual / 4, evaluator.budget.first), patience=2)

    def test(shielded: Shielded, index: int) -> Evaluation:
        own = stream(seed, Stream.CALIBRATION, index)
        if episodes:
            return evaluator.play(shielded, int(episodes), own)
        return evaluator.decide(shielded, risk, own, budget=budget)

    def count(shielded: Shielded, index: int) -> Evaluation:
        with evaluator.series(shielded, stream(seed, Stream.CALIBRATION, index)) as first:
            return until_events(first, risk, EVENTS, most)

    length = evaluator.episode_length(policy, stream(seed, Stream.TRIAL))
    if most := episodes_to_extrapolate(risk, evaluator.budget, length, episodes):
        return extrapolate_threshold(policy, risk, count, loosen)
    return choose_threshold(policy, risk, test, loosen)
