"""Frozen networks, as policies hold them. The built-in MLP runs in NumPy: it needs no torch, and is far quicker."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flipsafe.models.config import MLP, InputSpec, ModelConfig
from flipsafe.state import Arrays

if TYPE_CHECKING:
    from flipsafe.models.head import HeadedNetwork

LAYER_NORM_EPSILON = 1e-5  # torch's default
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0, out=x),
    "tanh": lambda x: np.tanh(x, out=x),
    "elu": lambda x: np.maximum(x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x / (1 + np.exp(np.minimum(-x, 80))),
}


class Design(NamedTuple):
    """All that it takes to build a network again."""

    model: ModelConfig
    inputs: InputSpec
    hidden: list[int]
    outputs: int


class Network(ABC):
    """A `HeadedNetwork` that no longer learns."""

    model: ModelConfig
    inputs: InputSpec
    hidden: list[int]
    outputs: int
    state_size = 0

    @property
    def design(self) -> Design:
        return Design(self.model, self.inputs, self.hidden, self.outputs)

    @abstractmethod
    def forward(self, x: Any, state: Any) -> tuple[Any, Any]:
        """The outputs for (N, inputs) rows, and the next memory, which is None for a network that has none."""

    @abstractmethod
    def state_dict(self) -> Arrays:
        """The parameters and buffers, under the module's own names. They are views, not copies."""

    def __call__(self, x: Any) -> Any:
        return self.forward(x, None)[0]


@dataclass(eq=False)
class Mlp(Network):
    """Layers x @ weight + bias. `norms` holds each hidden layer's gain and shift, if the model has layer norm."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    model: MLP = field(default_factory=MLP)
    norms: Sequence[tuple[np.ndarray, np.ndarray]] = ()

    def __post_init__(self) -> None:
        size, *self.hidden = (len(weight) for weight in self.weights)
        self.inputs, self.outputs = InputSpec(size, (size,)), len(self.biases[-1])

    @classmethod
    def from_state_dict(cls, arrays: Arrays, model: MLP, depth: int) -> "Mlp":
        layers, norms = _layer_names(depth, model)
        return cls(
            [arrays[f"{layer}.weight"].T.copy() for layer in layers],
            [arrays[f"{layer}.bias"].copy() for layer in layers],
            model,
            [(arrays[f"{norm}.weight"].copy(), arrays[f"{norm}.bias"].copy()) for norm in norms],
        )

    def state_dict(self) -> Arrays:
        layers, norms = _layer_names(len(self.hidden), self.model)
        pairs = [*zip((weight.T for weight in self.weights), self.biases, strict=True), *self.norms]
        return {
            f"{name}.{part}": array
            for name, pair in zip(layers + norms, pairs, strict=True)
            for part, array in zip(("weight", "bias"), pair, strict=True)
        }

    def forward(self, x: np.ndarray, state: Any) -> tuple[np.ndarray, None]:
        activation = ACTIVATIONS[self.model.activation]
        for index, weight in enumerate(self.weights[:-1]):
            x = x.dot(weight)  # on one row, a microsecond quicker than @
            x += self.biases[index]
            if self.norms:
                gain, shift = self.norms[index]
                x -= x.mean(1, keepdims=True)
                x = x / np.sqrt(np.square(x).mean(1, keepdims=True) + LAYER_NORM_EPSILON) * gain + shift
            x = activation(x)
        return x.dot(self.weights[-1]) + self.biases[-1], None


def snapshot(module: "HeadedNetwork", model: ModelConfig, inputs: InputSpec, hidden: Sequence[int]) -> Network:
    """A copy on the CPU, which later updates leave alone."""
    if type(model) is MLP:
        arrays = {name: tensor.numpy(force=True) for name, tensor in module.state_dict().items()}
        return Mlp.from_state_dict(arrays, model, len(hidden))
    from flipsafe.policies.modules import TorchNetwork

    return TorchNetwork(deepcopy(module).cpu(), Design(model, inputs, list(hidden), module.head.out_features))


def restore(design: Design, arrays: Arrays) -> Network:
    """The network whose `design` and `state_dict()` these are."""
    if type(design.model) is MLP:
        return Mlp.from_state_dict(arrays, design.model, len(design.hidden))
    from flipsafe.policies.modules import rebuild_network

    return rebuild_network(design, arrays)


def _layer_names(depth: int, model: MLP) -> tuple[list[str], list[str]]:
    norms = [f"body.norms.{index}" for index in range(depth) if model.layer_norm]
    return [*(f"body.layers.{index}" for index in range(depth)), "head"], norms
