"""A network of your own: residual blocks as the body of the policy and of its critic.

From this folder: flipsafe train model=my_model:Residual model.blocks=2
"""

from dataclasses import dataclass

from torch import nn

from flipsafe import InputSpec, ModelConfig


class ResidualBody(nn.Module):
    def __init__(self, inputs, width, blocks):
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)) for _ in range(blocks)
        )

    def forward(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return x.relu()


@dataclass
class Residual(ModelConfig):
    blocks: int = 1  # each field is a key: model.blocks

    def build(self, inputs: InputSpec, hidden):
        return ResidualBody(inputs.size, hidden[0], self.blocks)
