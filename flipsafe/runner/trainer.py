"""The training loop, and the checkpoints from which it resumes."""

import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Batch
from flipsafe.conf.defaults import thread_count
from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError, Interrupted
from flipsafe.runner import statistics
from flipsafe.runner.callbacks import Callback, Evaluated, Update
from flipsafe.runner.evaluator import Evaluator
from flipsafe.runner.rollout import Rollout
from flipsafe.runner.seeds import Stream, stream
from flipsafe.runner.signals import deferred_stop
from flipsafe.state import Arrays, Stateful, nest, unnest
from flipsafe.storage.checkpoint import POLICY, Checkpoint
from flipsafe.storage.metrics import MetricsLog
from flipsafe.storage.run_files import CHECKPOINTS, save_state
from flipsafe.storage.settings import plain, settings_of

SAVE_SECONDS = 20.0

Row = dict[str, float]


class Trainer(Stateful):
    saved = ("algorithm", "steps", "damage")

    def __init__(self, config: TrainConfig, task: Task, algorithm: Algorithm, rollout: Rollout) -> None:
        assert config.out and config.steps and config.rollout and config.env.action_repeat
        self.config, self.task, self.algorithm, self.rollout, self.env = config, task, algorithm, rollout, rollout.env
        self.folder, self.total = Path(config.out), int(config.steps)
        self.decisions, self.stride = config.rollout, self.env.num_envs * config.env.action_repeat
        if config.env.backend != "official":
            # Its resets take a second each, and run side by side only if they fall on one step.
            self.rollout.stagger()
        self.steps = 0
        self.damage = 0.0  # all the cost of training
        self.recent = {name: np.empty(0) for name in statistics.episode_columns(config.risk)}  # the last episodes
        self.stops: list[str] = []  # the reasons that callbacks gave for stopping

    def resume(self, arrays: Arrays) -> None:
        """Go on from a saved state. A task that cannot be restored starts new episodes."""
        self.load_state_dict(arrays)
        self.recent |= unnest("recent", arrays)
        if simulator := unnest("env", arrays):
            self.env.restore(simulator)
            self.rollout.load_state_dict(unnest("rollout", arrays))

    def run(self, tell: Callable[[Row], None], callbacks: Sequence[Callback], stop: Callable[[], bool]) -> None:
        """Train up to `steps`, or until a callback ends it. A signal or `stop` saves and raises `Interrupted`."""
        saved_at = time.monotonic()
        log = MetricsLog(self.folder, settings_of(self.config), self.steps)
        with closing(log), deferred_stop() as signals:
            while self.steps < self.total and not self.stops:
                before = self.steps
                batch, row = self._iterate()
                failure = self._call_hooks(callbacks, batch, row, before)
                log.add(row)
                tell(row)
                marks = self.config.checkpoints
                milestone = before * marks // self.total < min(self.steps * marks // self.total, marks)
                if milestone:
                    (self.folder / CHECKPOINTS).mkdir(exist_ok=True)
                    self.checkpoint().save(self.folder / CHECKPOINTS / f"step-{self.steps:012d}.safetensors")
                asked = signals[:1] or ([signal.SIGINT] if stop() else [])
                last = asked or failure or self.stops or self.steps >= self.total
                if last or milestone or time.monotonic() - saved_at > SAVE_SECONDS:
                    log.sync()
                    self._save()
                    saved_at = time.monotonic()
                if failure:
                    raise failure
                if asked:
                    break
            # Also for a signal that came during the last save.
            if signals or (self.steps < self.total and not self.stops):
                message = f"Stopped and saved at step {self.steps:,}. The same command resumes."
                raise Interrupted(message, signals[0] if signals else signal.SIGINT)

    def checkpoint(self) -> Checkpoint:
        task, policy = self.task, self.algorithm.policy()
        variant, kwargs = plain(task.variant), plain(task.kwargs)
        return Checkpoint(policy, task.id, task.backend, self.config.risk, variant, kwargs, task.max_episode_cost)

    def _iterate(self) -> tuple[Batch, Row]:
        started = time.perf_counter()
        # The last batch takes in a remainder, since an update on a few steps could spoil the policy.
        left = math.ceil((self.total - self.steps) / self.stride)
        decisions = left if left < 1.5 * self.decisions else self.decisions
        if self.steps:
            decisions = max(decisions, self.decisions // 2)
        batch = self.rollout.collect(self.algorithm.policy(), decisions)
        collected = time.perf_counter()
        metrics = self.algorithm.update(batch, self.steps / self.total)
        finished = time.perf_counter()
        self._require_finite({name: np.array(value) for name, value in metrics.items()})
        self.steps += batch.steps
        self.damage += float(batch.columns["cost"].sum())
        self.recent = statistics.with_new_episodes(self.recent, batch)
        return batch, {
            "steps": self.steps,
            "wall_time": round(time.time(), 3),
            **{f"episode/{name}": float(values.mean()) for name, values in self.recent.items() if values.size},
            "risk/total_cost": self.damage,
            **statistics.limit_metrics(self.config.risk),
            **{name if "/" in name else f"algo/{name}": float(value) for name, value in metrics.items()},
            **statistics.info_metrics(batch),
            "time/steps_per_second": batch.steps / (finished - started),
            "time/collect": collected - started,
            "time/update": finished - collected,
        }

    def _call_hooks(self, callbacks: Sequence[Callback], batch: Batch, row: Row, before: int) -> Exception | None:
        """Evaluate if it is due, and call back. An error is returned, to be raised once the update is saved."""
        config = self.config
        due = config.eval_every and before // config.eval_every < self.steps // config.eval_every
        if not (due or callbacks):
            return None
        common = config, self.steps, row, self.algorithm.policy()
        try:
            if due:
                # Environments and random numbers of its own, so that training goes on as it would have.
                evaluator = Evaluator(self.task, [config.risk], thread_count(config))
                seed = stream(config.seed, Stream.PERIODIC, self.steps)
                evaluation = evaluator.play(common[-1], int(config.eval_episodes), seed)
                row |= statistics.evaluation_metrics(evaluation, config.risk)
                for callback in callbacks:
                    callback.on_evaluation(Evaluated(*common, evaluation, stops=self.stops))
            for callback in callbacks:
                callback.on_update(Update(*common, batch, stops=self.stops))
        except Exception as error:
            return error
        return None

    def _save(self) -> None:
        arrays = self.state_dict() | nest("recent", self.recent)
        self._require_finite(arrays)
        if (simulator := self.env.state()) is not None:
            arrays |= nest("env", simulator) | nest("rollout", self.rollout.state_dict())
        # The state first: a policy without one then means that it was deleted, and not that a save was cut short.
        save_state(self.config, arrays)
        self.checkpoint().save(self.folder / POLICY)

    def _require_finite(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            if array.dtype.itemsize > 2 and not np.isfinite(array).all():
                raise FlipsafeError(
                    f"Training diverged at step {self.steps:,}: {name} is NaN or infinite. "
                    f"What {self.folder} had saved before is intact."
                )
