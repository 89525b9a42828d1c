"""Shares a kernel's environments among threads.

Waking a thread and taking Python's lock cost about as much as a hundred steps of a Point. So a thread that has helped
with one call stays in compiled code for a while, and finds the next call on a board in memory.
"""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from flipsafe.envs.kernels import intrinsic, kernel

# A board's fields. Those that different threads write are in different cache lines.
LINE = 16
UNDONE, TOTAL = range(2)  # pieces that are not finished, and the sum of the results of those that are
ADDRESS, KIND, THREADS, EACH = range(LINE, LINE + 4)  # the call, and how it is cut
UNCLAIMED = 2 * LINE  # a line for each thread, with the count of its pieces that nobody has begun

MOST_PIECES = 32  # for each thread. They finish together, though one contact costs as much as a hundred free steps
PATIENCE = 1000  # looks at the board before a thread sleeps, and two more for each id, since acting takes longer then
EAGER = 100_000  # looks before the caller, who waits for the last pieces, offers its core to others

sched_yield = types.ExternalFunction("sched_yield", types.intc())


def _atomic(operation: str) -> Any:
    """(board, index, value) -> the number that was there."""

    @intrinsic
    def change(typing: Any, board: Any, index: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = builder.gep(context.make_array(board)(context, builder, args[0]).data, [args[1]])
            if operation == "load":
                return builder.load_atomic(place, "seq_cst", 8)
            return builder.atomic_rmw(operation, place, args[2], "seq_cst")

        return types.int64(board, types.int64, types.int64), build

    return change


peek, add, swap = map(_atomic, ("load", "add", "xchg"))


@intrinsic
def lend(typing: Any, values: Any) -> Any:
    """The address of a copy of a tuple on the caller's stack, and a number that tells its type from others."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        copy = args[0]
        for index, kind in enumerate(values):
            if isinstance(kind, types.Array):  # without its count of references, for which the threads would compete
                copy = builder.insert_value(copy, builder.extract_value(copy, [index, 0]).type(None), [index, 0])
        address = builder.ptrtoint(cgutils.alloca_once_value(builder, copy), cgutils.intp_t)
        name = context.get_constant(types.int64, 1 + zlib.crc32(str(values).encode()))
        return context.make_tuple(builder, signature.return_type, [address, name])

    return types.UniTuple(types.int64, 2)(values), build


@intrinsic
def borrow(typing: Any, address: Any, like: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], args[1].type.as_pointer()))

    return like(types.int64, like), build


@cache
def _worker(job: Callable[..., int]) -> Callable[..., int]:
    @kernel
    def work(board: np.ndarray, me: int, threads: int, workspace: Any, call: tuple) -> int:
        """Thread 0 posts `call` and returns its result. The others learn from it only the types of those to come."""
        address, kind = lend(call)
        if board[KIND] != 0 and board[KIND] != kind:
            raise TypeError("Every call of a shared job must have the same types.")
        if me == 0:
            each = 1 if threads == 1 else min(-(-len(call[0]) // threads), MOST_PIECES)
            board[ADDRESS], board[KIND], board[THREADS], board[EACH] = address, kind, threads, each
            board[UNDONE], board[TOTAL] = threads * each, 0
            for owner in range(threads):
                swap(board, UNCLAIMED + LINE * owner, each)
        looks = 0
        while looks < PATIENCE + 2 * len(call[0]):
            if me and peek(board, UNCLAIMED + LINE * me, 0) <= 0:
                looks += 1
                sched_yield()
                continue
            looks = done = total = 0
            owners = max(board[THREADS], me + 1)
            for turn in range(owners):  # its own pieces first, which are still in its cache
                owner = (me + turn) % owners
                while peek(board, UNCLAIMED + LINE * owner, 0) > 0:
                    left = add(board, UNCLAIMED + LINE * owner, -1)
                    if left <= 0:
                        break
                    # Until a claimed piece is reported done, the call stays on the board.
                    posted = borrow(board[ADDRESS], call)
                    ids, piece, pieces = posted[0], (owner + 1) * board[EACH] - left, board[THREADS] * board[EACH]
                    part = ids[piece * len(ids) // pieces : (piece + 1) * len(ids) // pieces]
                    total += job(workspace, part, posted[1:])
                    done += 1
            add(board, TOTAL, total)
            add(board, UNDONE, -done)
            if me == 0:
                while peek(board, UNDONE, 0):
                    looks += 1
                    if looks > EAGER:
                        sched_yield()
                return board[TOTAL]
        return 0

    return work


def shared(job: Callable[..., int], workspaces: Sequence[Any]) -> Callable[..., int]:
    """(threads, ids, ...) -> the sum of job(workspace, part of ids, (...)), where `job` is `pasted`.

    `threads` is how many the work is worth. Each has one of the workspaces, and whichever is free takes the next part.
    """
    work, board = _worker(job), np.zeros(UNCLAIMED + LINE * len(workspaces), np.int64)
    pool, helping = ThreadPoolExecutor(len(workspaces)), dict[int, Future[int]]()

    def run(threads: float, ids: np.ndarray, *arrays: Any) -> int:
        count, call = max(min(int(threads), len(workspaces), len(ids)), 1), (np.array(ids, np.int64), *arrays)
        for k in range(1, count):
            if k not in helping or helping[k].done():
                helping[k] = pool.submit(work, board, k, count, workspaces[k], call)
        return work(board, 0, count, workspaces[0], call)

    return run
