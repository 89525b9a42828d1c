"""Lets the same lines run on NumPy arrays, to act, and on torch tensors, to export or to act on a GPU."""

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
