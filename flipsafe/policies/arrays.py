"""Lets the same lines run on NumPy arrays, to act, and on torch tensors, to export or to act on a GPU.

Code that is exported writes `x.shape[0]` and never `len(x)`, which would fix the number of episodes.
"""

import sys
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a torch tensor


def namespace(x: Array) -> Any:
    """NumPy or torch, whichever made x. Policies call only functions that the two spell alike."""
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]


def astype(x: Array, dtype: Any) -> Array:
    """`dtype` is of x's own library."""
    return x.astype(dtype, copy=False) if isinstance(x, np.ndarray) else x.to(dtype)


def take(x: Array, ids: Array, axis: int) -> Array:
    """NumPy's `take` is several times quicker than indexing."""
    return x.take(ids, axis) if isinstance(x, np.ndarray) else x.index_select(axis, ids)


def at_least(x: Array, low: float) -> Array:
    """On a few numbers, NumPy's `maximum` is quicker than its `clip`."""
    return np.maximum(x, low) if isinstance(x, np.ndarray) else x.clamp(min=low)


def row_min(x: Array) -> Array:
    """Of (N, K), as (N, 1)."""
    return np.minimum.reduce(x, 1, keepdims=True) if isinstance(x, np.ndarray) else x.amin(1, keepdim=True)


def clip_(x: Array, low: float, high: float) -> Array:
    """In place."""
    return x.clip(low, high, out=x) if isinstance(x, np.ndarray) else x.clamp_(low, high)


def where_rows(mask: Array, x: Array, otherwise: Array) -> Array:
    xp, mask = namespace(x), mask.reshape(-1, *[1] * (x.ndim - 1))
    if x.dtype == xp.bool:  # for which onnxruntime has no Where
        return (mask & x) | (~mask & otherwise)
    return xp.where(mask, x, otherwise)


class Rows:
    """The episodes where `mask` is set. NumPy computes only those. A graph has no branches, so it computes all."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask
        self.ids: Any = slice(None)
        if isinstance(mask, np.ndarray) and len(ids := mask.nonzero()[0]) < len(mask):
            self.ids = ids

    def __bool__(self) -> bool:
        return isinstance(self.ids, slice) or len(self.ids) > 0

    def put(self, new: Array, old: Array) -> Array:
        """A copy of `old` that has `new` in these rows. `new` was computed from `x[self.ids]`."""
        if not isinstance(old, np.ndarray):
            return where_rows(self.mask, new, old)
        merged = old.copy()
        merged[self.ids] = new
        return merged
