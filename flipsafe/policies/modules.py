"""Networks that act through torch: every model but the built-in MLP."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from flipsafe.models.head import HeadedNetwork
from flipsafe.policies.networks import Design, Network
from flipsafe.state import Arrays

SPARE_VALUES = 2**25  # that a model may allocate, beyond twice what it keeps, while it is built


class TorchNetwork(Network):
    """Runs the module itself. It answers arrays with arrays, and tensors with tensors."""

    def __init__(self, module: HeadedNetwork, design: Design) -> None:
        self.module = module.eval().requires_grad_(False)
        self.model, self.inputs, self.hidden, self.outputs = design
        self.state_size = module.state_size

    def state_dict(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self.module.state_dict().items()}

    def forward(self, x: Any, state: Any) -> tuple[Any, Any]:
        if not isinstance(x, np.ndarray):
            return self.module(x, state.clone() if self.state_size else None)
        with torch.no_grad():
            # The state is copied, since a module may work in place.
            memory = torch.tensor(state) if self.state_size else None
            out, memory = self.module(torch.as_tensor(x, dtype=torch.float32), memory)
        return out.numpy(), None if memory is None else memory.numpy()


def rebuild_network(design: Design, arrays: Arrays) -> TorchNetwork:
    """The module with these parameters. Building it leaves torch's global generator as it was."""
    allowance = _Allowance(2 * sum(array.size for array in arrays.values()) + SPARE_VALUES)
    with torch.random.fork_rng(devices=[]), allowance:
        module = HeadedNetwork(design.model.build(design.inputs, design.hidden), design.inputs.size, design.outputs)
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return TorchNetwork(module, design)


class _Allowance(TorchFunctionMode):
    """Stops a damaged description from allocating layers far larger than the weights that came with it."""

    def __init__(self, values: int) -> None:
        self.values = values

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.empty and args:
            self.values -= math.prod(args if isinstance(args[0], int) else args[0])
            if self.values < 0:
                raise ValueError("the layers are larger than the stored weights")
        return func(*args, **(kwargs or {}))
