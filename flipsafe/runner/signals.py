"""Stopping on a signal without losing work."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from flipsafe.errors import Interrupted


@contextmanager
def deferred_stop() -> Iterator[list[int]]:
    """Collect the signals that ask for a stop, to act on between updates. The same signal again acts at once.

    submitit outlives SIGTERM, and requeues its job on SIGUSR2. So that one is held back until the work is saved.
    """
    received: list[int] = []
    numbers = [signal.SIGINT]
    if not str(getattr(signal.getsignal(signal.SIGTERM), "__module__", "")).startswith("submitit"):
        numbers.append(signal.SIGTERM)
    if callable(signal.getsignal(signal.SIGUSR2)):
        numbers.append(signal.SIGUSR2)
    previous = {int(number): signal.getsignal(number) for number in numbers}

    def note(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(number, previous[number])

    try:
        with _handled(numbers, note):
            yield received
    finally:
        if signal.SIGUSR2 in received:
            signal.raise_signal(signal.SIGUSR2)


@contextmanager
def stop_on_sigterm() -> Iterator[None]:
    """Have SIGTERM unwind a job as Ctrl-C does, unless something else handles it."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        raise Interrupted("Stopped. What was saved is intact, and the same command goes on from there.", number)

    with _handled([signal.SIGTERM] if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL else [], stop):
        yield


@contextmanager
def _handled(numbers: Sequence[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    allowed = threading.current_thread() is threading.main_thread()  # no other may set handlers
    previous = {number: signal.signal(number, handler) for number in numbers if allowed}
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, before)
