"""Trains levels in loky's processes, which need no `__main__` guard in the user's script."""

import os
import re
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from loky import BrokenProcessPool, ProcessPoolExecutor

from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.launch.worker import POLL_SECONDS, Tell, fit_level, pack, stop_level

_parent: Connection  # in a worker: steps go up, and the word to stop comes down


class Slot:
    """A pool of one process. In a shared pool, one killed worker would end every level."""

    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        self.pool = ProcessPoolExecutor(1, initializer=_connect, initargs=(theirs,), env={"OMP_NUM_THREADS": "1"})

    def close(self) -> None:
        self.pool.shutdown(kill_workers=True)


def on_this_machine(
    runs: Sequence[TrainConfig], task: Task, cores: int, tell: Tell, signals: list[int]
) -> dict[int, str]:
    """Returns why each failed level failed. Every level saves and ends once `signals` holds one."""
    waiting = deque(enumerate([pack(run, task) for run in runs]))
    each, spare = divmod(max(cores, len(runs)), len(runs))
    busy: dict[Future, tuple[int, Slot]] = {}
    failures = {}
    with ExitStack() as stack:

        def begin(slot: Slot | None) -> None:
            index, packed = waiting.popleft()
            slot = slot or stack.enter_context(closing(Slot()))
            busy[slot.pool.submit(_fit, packed, each + (index < spare))] = index, slot

        while waiting and len(busy) < cores:
            begin(None)
        stopping = False
        while busy:
            ended, _ = wait(busy, POLL_SECONDS, FIRST_COMPLETED)
            for index, slot in busy.values():
                while slot.pipe.poll():
                    tell(index, slot.pipe.recv())
            if signals and not stopping:
                stopping = True
                for _, slot in busy.values():
                    slot.pipe.send("stop")
            for future in ended:
                index, slot = busy.pop(future)
                if failure := _failure(future):
                    failures[index] = failure
                # A process keeps its imports and kernels for the next level, unless a failure may have spoilt it.
                if failure or not waiting:
                    slot.close()
                if waiting and not signals:
                    begin(None if failure else slot)
    return failures


def _failure(future: Future) -> str | None:
    try:
        return future.result()
    except BrokenProcessPool as error:
        code = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
        return f"Its process died{f' with {code[1]}' if code else ''}."


def _connect(parent: Connection) -> None:
    global _parent
    _parent = parent
    os.setsid()  # a terminal's Ctrl-C reaches only the parent, since a second signal would end a level unsaved
    threading.Thread(target=_listen, daemon=True).start()


def _listen() -> None:
    with suppress(EOFError, OSError):
        while _parent.recv():
            stop_level()
    os._exit(1)  # the parent has died


def _fit(packed: bytes, threads: int) -> str | None:
    return fit_level(packed, _parent.send, threads=threads)
