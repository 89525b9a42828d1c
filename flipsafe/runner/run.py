"""One training run: from a config to the final policy in its folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from flipsafe.algos import Assured
from flipsafe.algos.common.batch import Algorithm, Problem
from flipsafe.conf.defaults import Factory, as_named, choose_task, inherit, settle, thread_count
from flipsafe.conf.schema import TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.base import VecEnv
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.policies.shielded import Shielded
from flipsafe.runner.assessment import calibrate
from flipsafe.runner.callbacks import Callback, build_callbacks, started
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.seeds import Stream, stream
from flipsafe.runner.selection import keep_the_best
from flipsafe.runner.trainer import Row, Trainer
from flipsafe.state import Arrays
from flipsafe.storage import starts
from flipsafe.storage.checkpoint import POLICY, Checkpoint, check_fit
from flipsafe.storage.files import set_aside
from flipsafe.storage.folder import EVALUATION, as_begun, check_folder, claim, default_folder, old_default_folder
from flipsafe.storage.identity import Identity, recorded_digest
from flipsafe.storage.metrics import METRICS, read_metrics
from flipsafe.storage.run_files import (
    CHECKPOINTS,
    FINISHED,
    FREE,
    STATE,
    check_policy,
    foreign_state,
    is_finished,
    mark_finished,
    saved_state,
)
from flipsafe.storage.settings import stored_config, with_old_defaults
from flipsafe.storage.spaces import describe

Watch = Callable[[Evaluator], AbstractContextManager[Evaluator]]


def prepare(config: TrainConfig, factory: Factory | None = None) -> tuple[TrainConfig, Task]:
    """The config as `place` settles it, and its task."""
    config.check()
    task = task_of(config, factory)
    return place(config, task), task


def task_of(config: TrainConfig, factory: Factory | None = None) -> Task:
    """The run's task, on the back end that the run began with."""
    task = choose_task(config.env, factory)
    return as_begun(task, config, config.out or old_default_folder(config, *_words(config, task), free=FREE))


def _words(config: TrainConfig, task: Task) -> tuple[str, ...]:
    """What the name of a default folder begins with."""
    limit = "" if config.risk.limits or not config.risk.constraints() else f"{config.risk.limit:g}"
    return task.id, config.algo.name, f"{config.risk.name}{limit}"


def place(config: TrainConfig, task: Task, identity: Identity | None = None, ahead: bool = False) -> TrainConfig:
    """Choose the folder, check that it is this run's, and settle the open values as it has them. Writes nothing.

    `ahead` is for a run whose `shield.init` has yet to be trained.
    """
    words = _words(config, task)
    out = config.out or old_default_folder(config, *words, free=FREE)
    folder = Path(out or default_folder(as_named(config, task), *words, free=FREE, identity=identity)).expanduser()
    old = stored_config(folder)
    config = starts.as_stored(inherit(with_old_defaults(replace(config, out=str(folder)), folder), old), old)
    config = settle(config if old or ahead else _with_saved_repeat(config), task)
    check_folder(folder, config, FREE, identity)
    config.check()
    _check_progress(config, task, old.get("steps", 0))
    return config


def fit(
    config: TrainConfig, task: Task, tell: Callable[[Row], None] = lambda row: None, stop: Callable[[], bool] = bool
) -> None:
    """Bring the folder of a prepared config to its final policy. Launchers run this for each level of a flip.

    `tell` gets each update's metrics. Once `stop` says so, the run saves and raises `Interrupted`, as on a signal.
    """
    if not is_finished(config):
        with fitted(config, task, tell, build_callbacks(config), stop=stop):
            pass


@contextmanager
def fitted(
    config: TrainConfig,
    task: Task,
    tell: Callable[[Row], None],
    callbacks: Sequence[Callback],
    identity: Identity | None = None,
    say: Callable[[str], None] = lambda note: None,
    stop: Callable[[], bool] = bool,
    watch: Watch = nullcontext,
) -> Iterator[None]:
    """`fit`, which goes on holding the folder and the callbacks.

    `say` gets what the user should know, and `watch` the evaluator that calibrates a shield.
    """
    folder = Path(str(config.out))
    with ExitStack() as holding:
        with ExitStack() as training:
            # Built before the folder is claimed, so that bad input leaves nothing behind.
            stamps = _stamps(folder)
            trainer = None if is_finished(config) else _make_trainer(config, task, training)
            for note in holding.enter_context(claim(folder, config, FREE, identity)):
                say(note)
            if _stamps(folder) != stamps:
                raise FlipsafeError(f"Another process has just worked in {folder}. Run the command again.")
            holding.enter_context(started(callbacks, config))
            if trainer:
                from flipsafe.runner.learner import describe_shield

                _make_room(config, trainer.steps, say)
                if shield := describe_shield(trainer.algorithm, trainer.rollout):
                    say(shield)
                trainer.run(tell, callbacks, stop)
            else:
                say(f"{folder} has finished its {config.steps:,} steps already: its policy is reused, not retrained.")
        if trainer:
            _finish(trainer, watch)
        yield


def try_out(config: TrainConfig, task: Task) -> None:
    """Raise what `fit` would before its first step. Writes nothing."""
    build_callbacks(config)
    with closing(catalog.make_env(task, 1, np.random.SeedSequence(0))) as env:
        _build(config, env, 1, np.random.default_rng(0))


def _with_saved_repeat(config: TrainConfig) -> TrainConfig:
    """A new run holds its actions as long as what it starts from did. Only a policy that learns on can adapt."""
    repeat = config.env.action_repeat
    for start, location in reversed(starts.named(config).items()):
        check_policy(location)
        own = start.load(config).policy.repeat
        if repeat not in (None, own) and (start is starts.SHIELD or config.algo.name == "fixed"):
            raise FlipsafeError(
                f"{start.words.capitalize()} holds each action for {own} steps, not env.action_repeat={repeat}."
            )
        repeat = repeat or own
    return replace(config, env=replace(config.env, action_repeat=repeat))


def _check_progress(config: TrainConfig, task: Task, planned: int) -> None:
    """Refuse what the folder's files cannot lead to."""
    folder = Path(str(config.out))
    check_policy(folder)
    if task.backend == "gym" and (folder / POLICY).exists() and recorded_digest(folder) is None:
        with closing(catalog.make_env(task, 1, np.random.SeedSequence(0))) as probe:
            check_fit(Checkpoint.load(folder, config.model), probe, task.id)
    if is_finished(config):
        return
    if (folder / FINISHED).exists() and not (folder / STATE).exists():
        raise FlipsafeError(
            f"{folder} has no {STATE}, so its training cannot go on. "
            f"To train on from its policy, give init={folder} and another out."
        )
    if (folder / METRICS).exists():
        read_metrics(folder)  # if it cannot be read, say so before anything is moved
    if (config.steps or 0) < planned and (done := _steps(saved_state(folder))) > (config.steps or 0):
        raise FlipsafeError(
            f"{folder} is a run of steps={planned}, not {config.steps}, and has done {done:,}. "
            "Ask for at least that many, or choose another out."
        )


def _make_trainer(config: TrainConfig, task: Task, stack: ExitStack) -> Trainer:
    folder, threads = Path(str(config.out)), thread_count(config)
    state = saved_state(folder)
    # A task that cannot be restored must not replay the layouts that the run began with.
    env_seed, learner_seed, rollout_seed = stream(config.seed, Stream.TRAINING, _steps(state)).spawn(3)
    env = stack.enter_context(closing(catalog.make_env(task, config.env.num_envs or 1, env_seed, threads)))
    # Imported late, so that bad input and finished runs do not wait for torch.
    from flipsafe.algos.common.precision import small_products
    from flipsafe.runner.learner import build_rollout

    stack.enter_context(small_products())
    algorithm = _build(config, env, threads, np.random.default_rng(learner_seed))
    rollout = build_rollout(env, config.risk, algorithm, np.random.default_rng(rollout_seed), config.device)
    trainer = Trainer(config, task, algorithm, rollout)
    if state:
        try:
            trainer.resume(state)
        except (LookupError, RuntimeError, ValueError) as error:
            cause = f"it does not fit: {type(error).__name__}: {error}".partition("\n")[0]
            raise foreign_state(folder, cause) from error
    return trainer


def _make_room(config: TrainConfig, steps: int, say: Callable[[str], None]) -> None:
    """Keep whatever the training is about to replace. The policy stays, until there is a newer one."""
    folder = Path(str(config.out))
    if steps:
        say(f"Resuming {folder} from step {steps:,}.")
    if (folder / FINISHED).exists() or (folder / "evaluation.json").exists():
        set_aside(folder, f"step-{steps}", [*EVALUATION, FINISHED], leave=[POLICY])
    if not steps and (folder / POLICY).exists():
        kept = set_aside(folder, "no-state", [METRICS, CHECKPOINTS], leave=[POLICY])
        say(f"{folder} has no {STATE}, so its training starts again. What it held is in {kept}.")
    starts.keep_copies(config)


def _finish(trainer: Trainer, watch: Watch) -> None:
    config, final = trainer.config, trainer.checkpoint()
    note = keep_the_best(trainer, final) if trainer.steps >= trainer.total else ""
    if isinstance(final.policy, Shielded):
        # Assured Q-learning stands for the almost-sure constraint, so it never spends a limit's slack.
        loosen = not isinstance(config.algo, Assured)
        with watch(Evaluator(trainer.task, [config.risk], thread_count(config))) as evaluator:
            final.policy = calibrate(final.policy, config.risk, evaluator, config.episodes, config.seed, loosen)
    final.save(trainer.folder / POLICY)
    stopped = "; ".join(filter(None, trainer.stops)) if trainer.steps < trainer.total else None
    warning = " ".join(filter(None, [trainer.algorithm.warning(), note]))
    mark_finished(trainer.folder, min(trainer.steps, trainer.total), warning, stopped)


def _build(config: TrainConfig, env: VecEnv, threads: int, rng: np.random.Generator) -> Algorithm:
    from flipsafe.runner.learner import build_algorithm

    describe(env.observation_space)  # refuses, before any training, a space that could not be saved
    catalog.require_costs(env, config.risk.limits)
    saved = {start: start.load(config) for start in starts.named(config)}
    for start, checkpoint in saved.items():
        check_fit(checkpoint, env, str(config.env.id), start.words)
    problem = Problem(
        env.observation_space,
        env.action_space,
        config.risk,
        config.env.action_repeat or 1,
        env.horizon,
        env.safety_inputs,
        device=config.device,
        threads=threads,
        model=config.model,
    )
    init, shielded = (saved[start].policy if start in saved else None for start in (starts.INIT, starts.SHIELD))
    return build_algorithm(problem, config.algo, rng, config.shield, init, shielded, starts.barrier_memory(config))


def _steps(state: Arrays) -> int:
    return int(state.get("steps", 0))


def _stamps(folder: Path) -> list[tuple[int, int]]:
    """Differs after any save, since each one puts a new file in place."""
    found = [(folder / name).stat() for name in (STATE, FINISHED) if (folder / name).exists()]
    return [(status.st_ino, status.st_mtime_ns) for status in found]
