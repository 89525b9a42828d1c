"""Chooses where a flip's levels train."""

from collections.abc import Sequence
from importlib.util import find_spec

from flipsafe.conf.defaults import thread_count
from flipsafe.conf.schema import FlipConfig, TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError, Interrupted
from flipsafe.launch.pool import on_this_machine
from flipsafe.launch.worker import Tell
from flipsafe.runner.signals import deferred_stop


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
        from flipsafe.launch.ray_tasks import on_cluster

        with connected(config.address, thread_count(config)), deferred_stop() as signals:
            failures = on_cluster(runs, task, tell, signals)
    else:
        with deferred_stop() as signals:
            failures = on_this_machine(runs, task, thread_count(config), tell, signals)
    if signals:
        raise Interrupted("Stopped and saved every level. The same command resumes.", signals[0])
    return dict(sorted(failures.items()))
