"""Cutting rows of samples into parts. A tensor that is None stays None."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

CACHE_ROWS = 2048  # rows whose activations stay in a CPU's cache


def parts(tensors: Sequence[Any], size: int = CACHE_ROWS) -> list[list[Any]]:
    """The rows in order."""
    return [take(tensors, slice(start, start + size)) for start in range(0, len(tensors[0]), size)]


def take(tensors: Sequence[Any], rows: slice | Tensor) -> list[Any]:
    if isinstance(rows, slice):
        return [None if tensor is None else tensor[rows] for tensor in tensors]
    return [None if tensor is None else tensor.index_select(0, rows) for tensor in tensors]


def minibatches(tensors: Sequence[Any], size: int, passes: int, rng: np.random.Generator) -> Iterator[list[Any]]:
    """Shuffled parts of about `size` decisions. A small batch is still cut into a few, to get a few steps.

    A row of the first tensor is one decision's inputs, or a whole sequence's.
    """
    rows, decisions = len(tensors[0]), tensors[0].shape[:-1].numel()
    count = min(max(round(decisions / size), min(4, decisions // 32), 1), rows)
    for _ in range(passes):
        order = torch.from_numpy(rng.permutation(rows)).to(tensors[0].device)
        for ids in order.tensor_split(count):
            yield take(tensors, ids)
