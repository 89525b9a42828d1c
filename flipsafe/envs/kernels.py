"""How numba compiles the simulators' kernels, and how their work is shared among threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

SHARE = 16  # environments that are worth another thread


def _drop_stale_kernels() -> None:
    """numba checks only a kernel's own file, so after a `git pull` it could run a callee's old code."""
    folder = Path(__file__).parent
    edited = max(source.stat().st_mtime for source in folder.rglob("*.py"))
    for index in folder.rglob("*.nbi"):
        with suppress(OSError):  # another process may be doing the same
            if index.stat().st_mtime < edited:
                index.unlink()


_drop_stale_kernels()

# Kernels are serial because numba's thread pools fight torch's. The NumPy error model drops division checks.
kernel = njit(cache=True, nogil=True, error_model="numpy")
_INNER: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
helper = njit(**_INNER)  # called by kernels only
inlined = njit(forceinline=True, **_INNER)  # a helper that must become part of its caller
# A helper whose sums may be reordered. It and all its callers must be inlined into the kernel: numba keeps two
# builds of any other helper, runs one in the process that compiles and caches the other, and they round differently.
vectorised = njit(forceinline=True, fastmath={"reassoc", "contract", "nsz"}, **_INNER)


def aligned(record: np.dtype) -> np.ndarray:
    """One record of zeros at the start of a cache line, so that no vector straddles two."""
    raw = np.zeros(record.itemsize + 64, np.uint8)
    return np.frombuffer(raw, record, 1, -raw.ctypes.data % 64)


def shared(job: Callable[..., int], workspaces: Sequence[np.ndarray]) -> Callable[..., int]:
    """(ids, ...) -> the sum of job(workspace, part of ids, ...), with a thread for each workspace."""
    pool = ThreadPoolExecutor(len(workspaces))

    def run(ids: np.ndarray, *arrays: np.ndarray) -> int:
        count = min(len(workspaces), 1 + len(ids) // SHARE)
        parts = [ids[k * len(ids) // count : (k + 1) * len(ids) // count] for k in range(count)]
        others = [pool.submit(job, workspaces[k], parts[k], *arrays) for k in range(1, count)]
        return job(workspaces[0], parts[0], *arrays) + sum(other.result() for other in others)

    return run
