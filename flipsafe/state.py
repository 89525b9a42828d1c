"""Saving and restoring everything that a run needs to go on, as plain arrays."""

import json
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{key}": value for key, value in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {key.removeprefix(start): value for key, value in arrays.items() if key.startswith(start)}


class Stateful:
    """Saves the attributes named in `saved`: numbers, arrays, tensors, generators, and `Stateful`s or lists of them."""

    saved: tuple[str, ...] = ()

    def state_dict(self) -> Arrays:
        arrays: Arrays = {}
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                arrays |= nest(name, value.state_dict())
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    arrays |= nest(f"{name}.{index}", item.state_dict())
            elif isinstance(value, np.random.Generator):
                arrays[name] = np.frombuffer(json.dumps(value.bit_generator.state).encode(), np.uint8)
            elif _is_tensor(value):
                arrays[name] = value.numpy(force=True).copy()
            else:
                arrays[name] = np.array(value)
        return arrays

    def load_state_dict(self, arrays: Arrays) -> None:
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                value.load_state_dict(unnest(name, arrays))
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    item.load_state_dict(unnest(f"{name}.{index}", arrays))
            elif isinstance(value, np.random.Generator):
                value.bit_generator.state = json.loads(arrays[name].tobytes())
            elif _is_tensor(value):
                value.detach().copy_(value.new_tensor(arrays[name]))
            elif isinstance(value, np.ndarray):
                setattr(self, name, arrays[name].copy())
            else:
                setattr(self, name, arrays[name].item())


def _is_tensor(value: Any) -> bool:
    # Not isinstance: evaluation runs without importing torch.
    return hasattr(value, "detach")
