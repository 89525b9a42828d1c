"""Runs the trainings of a flip side by side."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec
from multiprocessing.connection import wait

from flipsafe.conf.defaults import thread_count
from flipsafe.conf.schema import FlipConfig, TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError, Interrupted
from flipsafe.launch.level_worker import SIGNAL_SECONDS, LevelWorker, pack
from flipsafe.runner.trainer import deferred_stop

Tell = Callable[[int, int], None]


def check_launcher(config: FlipConfig) -> None:
    """Refuse a launcher that cannot run. Writes nothing."""
    if config.launcher == "ray":
        if not find_spec("ray"):
            raise FlipsafeError("launcher=ray needs Ray: pip install 'ray>=2.61'.")
        from flipsafe.launch.ray_cluster import locate

        locate(config.address)
    elif config.address:
        raise FlipsafeError(f"address={config.address} names a Ray cluster: add launcher=ray.")


def train_all(runs: Sequence[TrainConfig], task: Task, config: FlipConfig, tell: Tell) -> dict[int, str]:
    """Fit each prepared run. `tell(index, steps)` hears of progress. Returns why each failed run failed."""
    if config.launcher == "ray":
        from flipsafe.launch.ray_cluster import connected
        from flipsafe.launch.ray_launch import on_cluster

        with connected(config.address, thread_count(config)), deferred_stop() as signals:
            failures = on_cluster(runs, task, tell, signals)
    else:
        with deferred_stop() as signals:
            failures = _on_this_machine(runs, task, thread_count(config), tell, signals)
    if signals:
        raise Interrupted("Stopped and saved every level. The same command resumes.", signals[0])
    return dict(sorted(failures.items()))


def _on_this_machine(
    runs: Sequence[TrainConfig], task: Task, cores: int, tell: Tell, signals: list[int]
) -> dict[int, str]:
    packed, waiting = pack(task), deque(enumerate(runs))
    each, spare = divmod(max(cores, len(runs)), len(runs))
    busy: dict[LevelWorker, int] = {}
    failures = {}
    with ExitStack() as stack:

        def assign(worker: LevelWorker | None) -> None:
            index, run = waiting.popleft()
            worker = worker or stack.enter_context(closing(LevelWorker()))
            worker.begin(replace(run, threads=each + (index < spare)), packed)
            busy[worker] = index

        while waiting and len(busy) < cores:
            assign(None)
        stopping = False
        while busy:
            wait([worker.connection for worker in busy], SIGNAL_SECONDS)
            if signals and not stopping:
                stopping = True
                for worker in busy:
                    worker.stop()
            for worker, index in list(busy.items()):
                news = worker.listen()
                if news.steps:
                    tell(index, news.steps)
                if not news.ended:
                    continue
                del busy[worker]
                if news.failure:
                    failures[index] = news.failure
                # A process keeps its imports and kernels for the next level, unless a failure may have spoilt it.
                if news.failure or not waiting:
                    worker.close()
                if waiting and not signals:
                    assign(None if news.failure else worker)
    return failures
