"""How numba compiles the simulators' kernels."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import extending, njit

from flipsafe.envs.kernel_cache import KernelCache


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        # numba names machine code by counters that start anew in each process. Two cached builds of a function
        # for different records could then share a name, and whichever was loaded first would run for both.
        function.__qualname__ += f"_{uuid.uuid4().hex[:12]}"
        return njit(error_model="numpy", **options)(function)  # the NumPy error model drops division checks

    return compile_lazily


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is serial, because numba's thread pools fight torch's: see `threads.py`."""
    compiled = _compiler(nogil=True)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles its own
        compiled._cache = KernelCache(compiled)
    return compiled


_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
helper = _compiler(**_INNER)  # called by kernels only
inlined = _compiler(forceinline=True, **_INNER)  # a helper that must become part of its caller
pasted = _compiler(inline="always", **_INNER)  # likewise, but with no build of its own to wait for
# A helper whose sums may be reordered. It and all its callers must be inlined into the kernel: numba keeps two
# builds of any other helper, runs one in the process that compiles and caches the other, and they round differently.
vectorised = _compiler(forceinline=True, fastmath={"reassoc", "contract", "nsz"}, **_INNER)
intrinsic: Any = extending.intrinsic  # a helper that writes its own LLVM instructions


def aligned(record: np.dtype) -> np.ndarray:
    """One record of zeros at the start of a cache line, so that no vector straddles two."""
    raw = np.zeros(record.itemsize + 64, np.uint8)
    return np.frombuffer(raw, record, 1, -raw.ctypes.data % 64)
