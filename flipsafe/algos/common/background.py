"""Work for a second core, or for a second stream of a GPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


class Background:
    """Runs one job at a time, on a second thread if there is a core for it.

    A job touches only its owner's state, and the owner waits before reading it. So results are the same
    with any number of threads. On a GPU the job only queues kernels, so a stream takes the thread's place.
    """

    def __init__(self, threads: int, device: str = "cpu") -> None:
        self.stream = None if device == "cpu" else torch.cuda.Stream(device)
        threaded = threads > 1 and self.stream is None
        self.pool = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) if threaded else None
        self.job: Callable[[], None] | None = None
        self.pending: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        if self.pool:
            self.pending = self.pool.submit(job)
        elif self.stream is not None:
            self.job = job  # which keeps its tensors from being reused while the stream reads them
            self.stream.wait_stream(torch.cuda.current_stream(self.stream.device))
            with torch.cuda.stream(self.stream):
                job()
        else:
            job()

    def wait(self) -> None:
        if self.pending:
            self.pending.result()
        elif self.stream is not None:
            torch.cuda.current_stream(self.stream.device).wait_stream(self.stream)
            self.job = None

    def map(self, job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Do the first half of the items here, while the other thread does the second."""
        split = (len(items) + 1) // 2 if self.pool else len(items)
        theirs = [self.pool.submit(job, item) for item in items[split:]] if self.pool else []
        return [job(item) for item in items[:split]] + [future.result() for future in theirs]
