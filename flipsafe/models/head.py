"""A body with a linear head: the form of every network."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn


class HeadedNetwork(nn.Module):
    """The head starts at zero, so an untrained policy is uniform and an untrained value is 0."""

    def __init__(self, body: nn.Module, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body, self.state_size = body, int(getattr(body, "state_size", 0))
        with torch.no_grad():
            features, _ = self.features(torch.zeros(2, inputs), torch.zeros(2, self.state_size))
        self.head = nn.Linear(features.shape[1], outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def features(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return self.body(x, state) if self.state_size else (self.body(x), state)

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The outputs for (B, inputs) rows, and the next memory. Inputs in bfloat16 ask for products in it."""
        with torch.autocast(x.device.type, x.dtype) if x.dtype == torch.bfloat16 else nullcontext():
            features, state = self.features(x, state)
            return self.head(features).float(), state

    def unroll(self, x: Tensor, state: Tensor | None, ended: Tensor) -> Tensor:
        """The outputs for (B, T, inputs) sequences. The memory is wiped after a step where `ended` (B, T) is set."""
        steps = []
        for inputs, carry in zip(x.unbind(1), (~ended)[..., None].unbind(1), strict=True):
            features, state = self.features(inputs, state)
            steps.append(features)
            state = None if state is None else state * carry
        return self.head(torch.stack(steps, 1))
