"""A process that fits one level after another, and the handle on it. Both launchers train through it."""

import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from os import pathsep
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
from gymnasium.envs.registration import load_env_creator

from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.envs.hosted.env_group import BrokenEnv
from flipsafe.envs.hosted.process import Worker
from flipsafe.envs.hosted.worker import exit_with_parent
from flipsafe.envs.user import find_spec
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.train import fit

SIGNAL_SECONDS = 0.2  # between a launcher's looks for Ctrl-C


class News(NamedTuple):
    steps: int = 0  # 0 until the level's first update
    ended: bool = False
    failure: str | None = None
    died: bool = False  # the process is gone, so the level itself may be sound


class LevelWorker(Worker):
    """`paths` are searched for users' modules before this process's own."""

    def __init__(self, *paths: str) -> None:
        path = pathsep.join(str(Path(entry).absolute()) for entry in (*paths, *sys.path))
        super().__init__([sys.executable, "-P"], {"PYTHONPATH": path}, quiet=False, program=("-m", __name__))
        self.news = News(ended=True)

    def begin(self, run: TrainConfig, packed: bytes) -> None:
        """Start a level, on a task that `pack` made."""
        self.news = News()
        with suppress(BrokenEnv):  # `listen` reports the death
            self.send(run, packed)

    def listen(self, seconds: float = 0) -> News:
        """The latest from the level, after waiting up to `seconds` for something new."""
        while not self.news.ended and (self.connection.poll(seconds) or self.process.poll() is not None):
            seconds = 0
            try:
                self.news = self.news._replace(**self.receive())
            except BrokenEnv as error:
                self.news = News(self.news.steps, True, f"It {error}", died=True)
        return self.news

    def stop(self) -> None:
        """Have the level save and end."""
        if not self.listen().steps:
            self.kill()  # it has nothing to save yet
        elif not self.news.ended:
            # Not SIGTERM, which a scheduler sends to every process: the same signal twice would end it unsaved.
            self.process.send_signal(signal.SIGINT)

    def close(self) -> None:
        self.kill()
        super().close()


def pack(task: Task) -> bytes:
    """The task, with its registration if a worker could not import that, as for one made in a notebook."""
    spec = None
    if task.backend == "gym" and task.factory is None:
        found = find_spec(task.id)
        if task.id.rpartition(":")[0] in ("", "__main__"):
            maker: Any = found.entry_point
            if isinstance(maker, str):
                maker = load_env_creator(maker)
            spec = replace(found, entry_point=maker)
    try:
        return cloudpickle.dumps((task, spec))
    except Exception as error:
        raise FlipsafeError(
            f"'{task.id}' cannot be sent to the workers that train the levels: {error}. "
            "Have the factory create what it needs, in place of capturing it."
        ) from None


def _fit(run: TrainConfig, packed: bytes, connection: Connection) -> str | None:
    """Returns why the level failed, if it did."""
    try:
        task, spec = cloudpickle.loads(packed)
        if spec:
            gymnasium.registry[spec.id] = spec
        fit(run, task, lambda row: connection.send(({"steps": int(row["steps"] or 0)}, None)))
    except FlipsafeError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _serve(connection: Connection) -> None:
    threading.Thread(target=exit_with_parent, daemon=True).start()
    # A shell's background job inherits this signal ignored, and a child of Ray inherits it blocked.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    while True:
        run, packed = cloudpickle.loads(connection.recv_bytes())
        failure = _fit(run, packed, connection)
        connection.send(({"ended": True, "failure": failure}, None))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        _serve(Connection(int(sys.argv[-1])))
