"""What travels to a worker, and how the worker fits one level. Both launchers train through this."""

import os
import signal
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import load_env_creator

from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.envs.user import find_spec
from flipsafe.errors import FlipsafeError
from flipsafe.runner.run import fit
from flipsafe.runner.startup import collect_less_often

Tell = Callable[[int, int], None]  # hears a level's index and its steps

POLL_SECONDS = 0.2  # between a launcher's looks for progress and for Ctrl-C

_stopping = threading.Event()


def pack(run: TrainConfig, task: Task) -> bytes:
    """Classes and environments that a worker could not import, as those of a notebook, go by value."""
    spec = None
    if task.backend == "gym" and task.factory is None and task.id.rpartition(":")[0] in ("", "__main__"):
        spec = find_spec(task.id)
        if isinstance(spec.entry_point, str):
            creator: Any = load_env_creator(spec.entry_point)
            spec = replace(spec, entry_point=creator)
    try:
        return cloudpickle.dumps((run, task, spec))
    except Exception as error:
        raise FlipsafeError(
            f"Your environment or classes cannot be sent to the workers that train the levels: {error}. "
            "Have them create what they need, in place of capturing it."
        ) from None


def stop_level() -> None:
    """From another thread of a worker: have its level save and end, or end at once if it is not training."""
    _stopping.set()  # for a level that has yet to listen for the signal
    os.kill(os.getpid(), signal.SIGINT)


def fit_level(packed: bytes, tell: Callable[[int], None], **changes: str | int) -> str | None:
    """Returns why the level failed, if it did."""
    collect_less_often()
    # A shell's background job inherits this signal ignored, and a worker of Ray has it blocked.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    try:
        run, task, spec = cloudpickle.loads(packed)
        if spec:
            gymnasium.registry[spec.id] = spec
        fit(replace(run, **changes), task, lambda row: tell(int(row["steps"])), _stopping.is_set)
    except (FlipsafeError, KeyboardInterrupt) as error:
        return str(error) or "It was stopped."
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a late one must not cut short the report
    return None
