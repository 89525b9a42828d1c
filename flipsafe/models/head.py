"""A body with a linear head: the form of every network."""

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
        """The outputs for (B, inputs) rows, and the next memory."""
        features, state = self.features(x, state)
        return self.head(features), state
