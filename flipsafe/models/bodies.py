"""The built-in bodies."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from flipsafe.models.config import InputSpec

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "silu": nn.SiLU,
}


class MlpBody(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], activation: str = "relu", layer_norm: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *hidden]))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in hidden if layer_norm)
        self.activation = ACTIVATIONS[activation]()
        for layer in self.layers:
            # With biases of zero, an input that never varies would leave every unit dead.
            for parameter in layer.parameters():
                nn.init.normal_(parameter, std=layer.in_features**-0.5)  # type: ignore[operator, arg-type]

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = self.activation(self.norms[index](layer(x)) if self.norms else layer(x))
        return x


class GruBody(nn.Module):
    def __init__(self, encoder: nn.Module, encoded: int, state_size: int) -> None:
        super().__init__()
        self.encoder, self.cell, self.state_size = encoder, nn.GRUCell(encoded, state_size), state_size

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(x)
        state = self.cell(encoded, state)
        # The present input also bypasses the memory, so that a task that needs none is learnt as quickly.
        return torch.cat([encoded, state], 1), state


class CnnBody(nn.Module):
    """3x3 convolutions, which halve the image until it is small. The inputs after the image join at the MLP."""

    def __init__(self, inputs: InputSpec, channels: Sequence[int], mlp: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.shape = inputs.shape if len(inputs.shape) == 3 else (1, *inputs.shape)
        self.pixels = math.prod(self.shape)
        self.channels_last = self.shape[2] < self.shape[0]
        depth, height, width = (self.shape[2], *self.shape[:2]) if self.channels_last else self.shape
        self.convolutions = nn.Sequential()
        for count in channels:
            stride = 2 if max(height, width) > 6 else 1
            self.convolutions.extend([nn.Conv2d(depth, count, 3, stride, padding=1), nn.ReLU()])
            depth, height, width = count, -(-height // stride), -(-width // stride)
        self.mlp = mlp(depth * height * width + inputs.size - self.pixels)

    def forward(self, x: Tensor) -> Tensor:
        image = x[:, : self.pixels].unflatten(1, self.shape)
        features = self.convolutions(image.permute(0, 3, 1, 2) if self.channels_last else image)
        return self.mlp(torch.cat([features.flatten(1), x[:, self.pixels :]], 1))
