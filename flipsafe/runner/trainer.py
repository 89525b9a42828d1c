"""The training loop, and the checkpoints from which it resumes."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Batch
from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.base import VecEnv
from flipsafe.errors import FlipsafeError, Interrupted
from flipsafe.runner.rollout import Rollout
from flipsafe.state import Arrays, Stateful, nest, unnest
from flipsafe.storage.archive import read_archive, write_archive
from flipsafe.storage.checkpoint import POLICY, Checkpoint
from flipsafe.storage.metrics import MetricsLog
from flipsafe.storage.settings import flatten

STATE = "state.safetensors"
SAVE_SECONDS = 20.0
RECENT_EPISODES = 100

Row = dict[str, float | None]


class Trainer(Stateful):
    saved = ("algorithm", "steps", "rows", "damage", "recent")

    def __init__(self, config: TrainConfig, env: VecEnv, algorithm: Algorithm, rng: np.random.Generator) -> None:
        assert config.out and config.steps and config.rollout and config.env.action_repeat
        self.config, self.env, self.algorithm = config, env, algorithm
        self.folder, self.total = Path(config.out), int(config.steps)
        self.decisions, self.stride = config.rollout, env.num_envs * config.env.action_repeat
        self.rollout = Rollout(env, [config.risk], rng)
        if config.env.backend != "official":
            # Its resets take a second each, and run side by side only if they fall on one step.
            self.rollout.stagger()
        self.steps = self.rows = 0
        self.damage = 0.0  # all the cost of training
        self.recent = np.empty((2, 0))  # returns and costs of the last episodes

    def resume(self, arrays: Arrays) -> None:
        """Go on from a saved state. A task that cannot be restored starts new episodes."""
        self.load_state_dict(arrays)
        if simulator := unnest("env", arrays):
            self.env.restore(simulator)
            self.rollout.load_state_dict(unnest("rollout", arrays))

    def run(self, tell: Callable[[Row], None]) -> None:
        """Train up to `steps`. Ctrl-C and SIGTERM save and stop."""
        saved_at = time.monotonic()
        settings = flatten(asdict(self.config))
        with closing(MetricsLog(self.folder, settings, self.rows)) as self.log, deferred_stop() as signals:
            while self.steps < self.total:
                before = self.steps
                row = self._iterate()
                self.log.add(row)
                tell(row)
                marks = self.config.checkpoints
                milestone = before * marks // self.total < min(self.steps * marks // self.total, marks)
                if milestone:
                    (self.folder / "checkpoints").mkdir(exist_ok=True)
                    self.checkpoint().save(self.folder / "checkpoints" / f"step-{self.steps:012d}.safetensors")
                if milestone or signals or self.steps >= self.total or time.monotonic() - saved_at > SAVE_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
                if signals:
                    raise Interrupted(
                        f"Stopped and saved at step {self.steps:,}. The same command resumes.", signals[0]
                    )

    def checkpoint(self) -> Checkpoint:
        env = self.config.env
        return Checkpoint(self.algorithm.policy(), str(env.id), str(env.backend), self.config.risk)

    def _iterate(self) -> Row:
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
        return {
            "steps": self.steps,
            "wall_time": round(time.time(), 3),
            **self._episodes(batch),
            "risk/limit": float(self.config.risk.limit),
            **metrics,
            "time/steps_per_second": batch.steps / (finished - started),
            "time/collect": collected - started,
            "time/update": finished - collected,
        }

    def _episodes(self, batch: Batch) -> Row:
        self.damage += float(batch.columns["cost"].sum())
        new = np.stack([batch.episodes[name] for name in ("return", "cost")])
        self.recent = np.hstack([self.recent, new])[:, -max(RECENT_EPISODES, new.shape[1]) :]
        returns, costs = self.recent.mean(1).tolist() if self.recent.size else (None, None)
        return {"episode/return": returns, "episode/cost": costs, "risk/total_cost": self.damage}

    def _save(self) -> None:
        self.rows = self.log.rows
        arrays = self.state_dict()
        self._require_finite(arrays)
        if (simulator := self.env.state()) is not None:
            arrays |= nest("env", simulator) | nest("rollout", self.rollout.state_dict())
        self.log.sync()
        self.checkpoint().save(self.folder / POLICY)
        write_archive(self.folder / STATE, "training state", {}, arrays)

    def _require_finite(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            if array.dtype.itemsize > 2 and not np.isfinite(array).all():
                raise FlipsafeError(
                    f"Training diverged at step {self.steps:,}: {name} is NaN or infinite. "
                    f"What {self.folder} had saved before is intact."
                )


def saved_state(folder: Path) -> Arrays:
    """What a run folder last saved; empty if it has saved nothing yet."""
    return read_archive(folder / STATE, "training state")[1] if (folder / STATE).exists() else {}


@contextmanager
def deferred_stop() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM, to act on between updates. A second signal acts at once."""
    received: list[int] = []
    # Only the main thread may set handlers.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(number, previous[signal.Signals(number)])

    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
