"""Cutting rows of samples into parts. A tensor that is None stays None."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from flipsafe.models.devices import permutation

CACHE_ROWS = 2048  # decisions whose activations stay in a CPU's cache
GPU_ROWS, GPU_VALUES = 2**15, 2**24  # enough decisions, or inputs, to keep a GPU busy


def part_size(inputs: Tensor) -> int:
    """How many decisions to put through a network at once."""
    return min(max(GPU_VALUES // inputs.shape[-1], CACHE_ROWS), GPU_ROWS) if inputs.is_cuda else CACHE_ROWS


def parts(tensors: Sequence[Any], size: int | None = None) -> list[list[Any]]:
    """The rows in order."""
    size = size or part_size(tensors[0])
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
        for ids in permutation(rows, rng, tensors[0].device).tensor_split(count):
            yield take(tensors, ids)
