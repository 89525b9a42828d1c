"""One training run: from a config to the final policy in its folder."""

import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Problem
from flipsafe.barrier.calibration import calibrate
from flipsafe.conf.defaults import Factory, choose_task, inherit, settle, thread_count, tune
from flipsafe.conf.schema import TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.base import VecEnv
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.seeds import Stream, stream
from flipsafe.runner.trainer import Row, Trainer, saved_state
from flipsafe.storage.checkpoint import POLICY, Checkpoint, check_fit
from flipsafe.storage.folder import (
    ALWAYS_FREE,
    POLICY_RESULTS,
    check_folder,
    claim,
    default_folder,
    set_aside,
    stored_config,
    with_old_defaults,
    write_json,
)
from flipsafe.storage.spaces import describe

FREE = frozenset({"steps", "episodes", "checkpoints", "device"})  # may change when a run is resumed
INIT = "init.safetensors"
FINISHED = "finished.json"


def prepare(config: TrainConfig, factory: Factory | None = None) -> tuple[TrainConfig, Task]:
    """Check a config and settle its open values, as its folder has them if it is resumed. Writes nothing."""
    config.check()
    task = choose_task(config.env, factory)
    risk = f"{config.risk.name}{config.risk.limit:g}"
    out = config.out or default_folder(tune(config, task), task.id, config.algo.name, risk, free=FREE | ALWAYS_FREE)
    folder = Path(out).expanduser()
    old = stored_config(folder)
    config = inherit(with_old_defaults(config, folder), old)
    repeat = config.env.action_repeat
    init = None if config.init is None else str(config.init)
    if init and not old:
        own = Checkpoint.load(init).policy.repeat
        if config.algo.name == "fixed" and repeat not in (None, own):
            raise FlipsafeError(f"The init policy holds each action for {own} steps, not env.action_repeat={repeat}.")
        repeat = repeat or own
    config = settle(replace(config, out=str(folder), init=init, env=replace(config.env, action_repeat=repeat)), task)
    check_folder(folder, config, FREE)
    config.check()
    if (config.steps or 0) < old.get("steps", 0):
        raise FlipsafeError(
            f"{folder} is a run of steps={old['steps']}, not {config.steps}. Only more can continue it."
        )
    return config, task


def is_finished(config: TrainConfig) -> bool:
    marker = Path(str(config.out)) / FINISHED
    return marker.exists() and json.loads(marker.read_bytes())["steps"] == config.steps


def fit(config: TrainConfig, task: Task, tell: Callable[[Row], None] = lambda row: None) -> None:
    """Bring the folder of a prepared config to its final policy. Launchers run this for each level of a flip."""
    if is_finished(config):
        return
    folder, threads = Path(str(config.out)), thread_count(config)
    state = saved_state(folder)
    init = Checkpoint.load(folder / INIT if (folder / INIT).exists() else config.init) if config.init else None
    # A task that cannot be restored must not replay the layouts that the run began with.
    env_seed, learner_seed, rollout_seed = stream(config.seed, Stream.TRAINING, int(state.get("steps", 0))).spawn(3)

    with closing(catalog.make_env(task, config.env.num_envs or 1, env_seed, threads)) as env, ExitStack() as stack:
        # Imported late, so that bad input and finished runs do not wait for torch.
        from flipsafe.algos.common.products import small_products

        stack.enter_context(small_products())
        algorithm = _build(config, env, init, threads, np.random.default_rng(learner_seed))
        trainer = Trainer(config, env, algorithm, np.random.default_rng(rollout_seed))
        with claim(folder, config, FREE):
            if (folder / FINISHED).exists():
                set_aside(folder, f"step-{int(state.get('steps', 0))}", [*POLICY_RESULTS, FINISHED])
            if init:
                init.save(folder / INIT)
            if state:
                trainer.resume(state)
                trainer.checkpoint().save(folder / POLICY)
            trainer.run(tell)
            final = trainer.checkpoint()
            if isinstance(final.policy, Shielded):
                evaluator = Evaluator(task, [config.risk], threads)
                final.policy = calibrate(final.policy, evaluator, config)
            final.save(folder / POLICY)
            write_json(folder / FINISHED, {"steps": config.steps, "warning": algorithm.warning()})


def try_out(config: TrainConfig, task: Task) -> None:
    """Raise what `fit` would before its first step. Writes nothing."""
    init = Checkpoint.load(config.init) if config.init else None
    with closing(catalog.make_env(task, 1, np.random.SeedSequence(0))) as env:
        _build(config, env, init, 1, np.random.default_rng(0))


def _build(
    config: TrainConfig, env: VecEnv, init: Checkpoint | None, threads: int, rng: np.random.Generator
) -> Algorithm:
    from flipsafe.algos.build import build_algorithm

    describe(env.observation_space)  # refuses, before any training, a space that could not be saved
    start = None
    if init:
        check_fit(init, env, str(config.env.id))
        bare = init.policy.policy if isinstance(init.policy, Shielded) else init.policy
        if not isinstance(bare, NeuralPolicy):
            raise FlipsafeError(f"init={config.init} is a mixture. Name one of its members instead.")
        start = bare
    problem = Problem(
        env.observation_space,
        env.action_space,
        config.risk,
        config.env.action_repeat or 1,
        env.horizon,
        env.safety_inputs,
        device=config.device,
        threads=threads,
    )
    return build_algorithm(problem, config.algo, rng, config.shield, start)
