"""The choices of `model=`: the body of the actor and of the critic. Importing this needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from flipsafe.components import Component
from flipsafe.errors import FlipsafeError, require, unknown

if TYPE_CHECKING:
    from torch import nn

ACTIVATIONS = ("relu", "tanh", "elu", "silu")


class InputSpec(NamedTuple):
    """A body takes rows of `size` normalised floats. They begin with the flat observation, whose shape was `shape`."""

    size: int
    shape: tuple[int, ...]


@dataclass
class ModelConfig(Component):
    """Builds a body: a module from rows of inputs to rows of features. flipsafe adds the heads.

    A body with memory has an attribute `state_size`, and maps (inputs, state) to (features, next state).
    """

    def build(self, inputs: InputSpec, hidden: Sequence[int]) -> "nn.Module":
        """`hidden` is `algo.hidden`."""
        raise NotImplementedError


@dataclass
class MLP(ModelConfig):
    name: str = field(init=False, default="mlp")
    activation: str = "relu"
    layer_norm: bool = False

    def build(self, inputs: InputSpec, hidden: Sequence[int]) -> "nn.Module":
        from flipsafe.models.bodies import MlpBody

        return MlpBody(inputs.size, hidden, self.activation, self.layer_norm)

    def check(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise unknown("model.activation", self.activation, ACTIVATIONS)


@dataclass
class GRU(MLP):
    """An MLP whose last hidden layer is a GRU."""

    name: str = field(init=False, default="gru")

    def build(self, inputs: InputSpec, hidden: Sequence[int]) -> "nn.Module":
        from flipsafe.models.bodies import GruBody

        if not hidden:
            raise FlipsafeError("model=gru needs at least one layer in algo.hidden.")
        return GruBody(MLP.build(self, inputs, hidden[:-1]), [inputs.size, *hidden][-2], hidden[-1])


@dataclass
class CNN(MLP):
    """Convolutions over an image, and then an MLP."""

    name: str = field(init=False, default="cnn")
    channels: list[int] = field(default_factory=lambda: [16, 32, 32])

    def build(self, inputs: InputSpec, hidden: Sequence[int]) -> "nn.Module":
        from flipsafe.models.bodies import CnnBody

        if len(inputs.shape) not in (2, 3):
            raise FlipsafeError(
                f"model=cnn needs an image: a Box of shape (H, W), (H, W, C) or (C, H, W), not {inputs.shape}."
            )
        return CnnBody(inputs, self.channels, lambda size: MLP.build(self, InputSpec(size, (size,)), hidden))

    def check(self) -> None:
        super().check()
        require("The length of model.channels", len(self.channels), 1, 8)
        for count in self.channels:
            require("model.channels", count, 1, 1024)


MODELS: dict[str, type[ModelConfig]] = {kind.name: kind for kind in (MLP, GRU, CNN)}


def check_hidden(key: str, widths: list[int]) -> None:
    if len(widths) > 8:
        raise FlipsafeError(f"{key} has {len(widths)} layers; the most is 8.")
    for width in widths:
        require(key, width, 1, 4096)
