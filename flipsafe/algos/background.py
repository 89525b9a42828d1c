"""Work that may overlap with the next rollout."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Background:
    """Runs one job at a time, on a second thread if there is a core for it.

    A job touches only its owner's state, and the owner waits before reading it. So results are the same
    with any number of threads.
    """

    def __init__(self, threads: int) -> None:
        self.pool = ThreadPoolExecutor(1) if threads > 1 else None
        self.pending: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        if self.pool:
            self.pending = self.pool.submit(job)
        else:
            job()

    def wait(self) -> None:
        if self.pending:
            self.pending.result()
