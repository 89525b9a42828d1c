"""Runs the trainings of a flip side by side."""

from collections.abc import Callable, Sequence

from flipsafe.conf.schema import FlipConfig, TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.train import fit


def train_all(
    runs: Sequence[TrainConfig], task: Task, config: FlipConfig, tell: Callable[[int, int], None]
) -> dict[int, str]:
    """Fit each prepared run. `tell(index, steps)` hears of progress. Returns why each failed run failed."""
    failures = {}
    for index, run in enumerate(runs):
        try:
            fit(run, task, lambda row, index=index: tell(index, int(row["steps"])))
        except FlipsafeError as error:
            failures[index] = str(error)
    return failures
