"""What differs between a CPU and a GPU: where arrays lie, where random numbers are drawn, and how a step is run."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

WARM_UP = 2  # calls before a capture, in which libraries choose their kernels and allocate
MOST_GRAPHS = 16  # of one function, since each holds memory


def native(x: np.ndarray | Tensor, device: str) -> Any:
    """A tensor on a GPU. On the CPU a NumPy array, whose small operations are quicker."""
    if device != "cpu":
        return torch.as_tensor(x, device=device)
    return x if isinstance(x, np.ndarray) else x.numpy(force=True)


def generator(rng: np.random.Generator, device: torch.device | str) -> torch.Generator:
    """It follows from `rng`, so a saved run needs no state of the device's."""
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def permutation(count: int, rng: np.random.Generator, device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.from_numpy(rng.permutation(count))
    return torch.randperm(count, generator=generator(rng, device), device=device)


class Graphs:
    """Calls one function many times. On a GPU it replays a CUDA graph of it, which launches all its kernels at once.

    A replay runs no Python. So the function must get all that changes as tensors and floats, or find it in tensors
    that are changed in place, and it must not read a tensor's value. Its floats arrive as tensors. Other arguments,
    and the tensors' shapes, choose among graphs. The next call overwrites the results.
    """

    def __init__(self, device: str, capturable: bool = True) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device) if capturable and device != "cpu" else None
        self.calls: Counter[tuple] = Counter()
        self.graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Any], Any]] = {}

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        if self.stream is None:
            return function(*args)
        key = tuple((x.shape, x.dtype) if isinstance(x, Tensor) else float if isinstance(x, float) else x for x in args)
        if key not in self.graphs:
            self.calls[key] += 1
            inputs = [self._own(x) for x in args]
            with self._on(self.stream):
                if self.calls[key] <= WARM_UP or len(self.graphs) >= MOST_GRAPHS:
                    return function(*inputs)
                self.graphs[key] = self._capture(function, inputs)
        graph, inputs, results = self.graphs[key]
        for own, x in zip(inputs, args, strict=True):
            if isinstance(own, Tensor):
                own.copy_(x) if isinstance(x, Tensor) else own.fill_(x)
        graph.replay()
        return results

    def _own(self, x: Any) -> Any:
        if isinstance(x, float):
            return torch.full((), x, device=self.device)
        return x.clone() if isinstance(x, Tensor) else x

    @contextmanager
    def _on(self, stream: torch.cuda.Stream) -> Iterator[None]:
        """The default stream cannot be captured. This one takes its turn in the caller's order."""
        caller = torch.cuda.current_stream(self.device)
        stream.wait_stream(caller)
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            caller.wait_stream(stream)

    def _capture(self, function: Callable[..., Any], inputs: list[Any]) -> tuple[torch.cuda.CUDAGraph, list[Any], Any]:
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        graph.capture_begin(capture_error_mode="thread_local")
        gc.disable()  # freeing an earlier run's graph would spoil the capture
        try:
            return graph, inputs, function(*inputs)
        finally:
            if collecting:
                gc.enable()
            graph.capture_end()
