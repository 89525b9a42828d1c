"""`flipsafe parity`: check a native task against the official package, and say what was found."""

from dataclasses import replace

from flipsafe.conf.defaults import choose_task, thread_count
from flipsafe.conf.schema import JobConfig, ParityConfig
from flipsafe.conf.schema.job import LARGEST_SEED
from flipsafe.envs.catalog import Task
from flipsafe.envs.parity import FEWEST_EPISODES, ParityResult, Play, Totals, check
from flipsafe.errors import FlipsafeError, require
from flipsafe.report import console
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.opening import fit_to, open_all, task_for
from flipsafe.runner.seeds import Stream, stream
from flipsafe.storage.checkpoint import Checkpoint


def driver_of(checkpoint: Checkpoint) -> Play:
    def play(task: Task, episodes: int, seed: int) -> Totals:
        evaluator = Evaluator(task, [], thread_count(JobConfig()))
        columns = evaluator.play(checkpoint.policy, episodes, stream(seed, Stream.EVALUATION)).columns
        return columns["return"], columns["cost"]

    return play


def parity(config: ParityConfig) -> ParityResult:
    require("seed", config.seed, 0, LARGEST_SEED)
    require("episodes", config.episodes, FEWEST_EPISODES, 10_000)
    sources = open_all([config.checkpoint] if config.checkpoint else [])[-1:]
    if (named := choose_task(config.env)).variant or named.kwargs:
        key = next(iter(named.variant), "kwargs")
        raise FlipsafeError(f"Parity is checked on the standard task. Leave out env.{key}.")
    # A policy that was trained on a variant can drive the standard task too.
    stored = [source.stored for source in sources if source.stored]
    task = replace(task_for(stored, config.env, None), variant={}, kwargs={})
    driver = driver_of(*fit_to(task, sources, config.env)) if sources else None
    result = check(task.id, config.episodes, config.seed, config.env.python, driver)
    rows = [
        (name, f"{steps.count} steps: median error {steps.obs[0]:.0e}, largest {steps.obs[-1]:.0e}", "")
        for name, steps in (("away from contact", result.free), ("in contact", result.contact))
        if steps
    ]
    rows.append(("starts", "", f"{result.start_p_value:.3f}"))
    rows += [
        (name, f"{m.native:.4g} native, {m.official:.4g} official, ± {m.error:.2g}", f"{m.p_value:.3f}")
        for name, m in (("return", result.returns), ("cost", result.costs))
    ]
    console.show_table((task.id, "", "p"), rows)
    console.say("Parity holds." if result.succeeded else f"Parity FAILS in: {', '.join(result.failures)}.")
    return result
