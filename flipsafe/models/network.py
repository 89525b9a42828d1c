"""A torch MLP whose parameters are one flat vector, as trust-region steps and checkpoints want them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from flipsafe.policies.neural import Mlp
from flipsafe.state import Stateful


def gradient(outputs: Tensor, inputs: Tensor, weights: Tensor, differentiable: bool = False) -> Tensor:
    """Of the outputs' weighted sum, keeping the graph. Given `grad_outputs`, torch spends a second importing SymPy."""
    return torch.autograd.grad((outputs * weights).sum(), inputs, retain_graph=True, create_graph=differentiable)[0]


class Network(Stateful):
    """ReLU layers, then `extra` free parameters. The last layer starts at zero."""

    saved = ("flat",)

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, device: str, extra: int = 0) -> None:
        self.shapes = list(pairwise(sizes))
        pieces = []
        for fan_in, fan_out in self.shapes:
            # With biases of zero, an input that never varies would leave every unit dead.
            pieces += [rng.normal(0, fan_in**-0.5, fan_in * fan_out), rng.normal(0, fan_in**-0.5, fan_out)]
        pieces[-2][:] = pieces[-1][:] = 0
        pieces.append(np.zeros(extra))
        self.lengths = [len(piece) for piece in pieces]
        self.flat = torch.tensor(np.concatenate(pieces), dtype=torch.float32, device=device, requires_grad=True)

    def __call__(self, x: Tensor, flat: Tensor | None = None) -> Tensor:
        """The outputs in float32, computed in the precision of `x`, with other parameters if given."""
        *hidden, (weight, bias) = self.layers((self.flat if flat is None else flat).to(x.dtype))
        for hidden_weight, hidden_bias in hidden:
            x = torch.addmm(hidden_bias, x, hidden_weight).relu_()
        return torch.addmm(bias, x, weight).float()

    def layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        pieces = flat.split_with_sizes(self.lengths)
        return [(pieces[2 * i].view(shape), pieces[2 * i + 1]) for i, shape in enumerate(self.shapes)]

    def extra(self, flat: Tensor | None = None) -> Tensor:
        return (self.flat if flat is None else flat)[len(self.flat) - self.lengths[-1] :]

    def export(self) -> Mlp:
        layers = self.layers(self.flat.detach().to("cpu", copy=True))
        return Mlp([weight.numpy() for weight, _ in layers], [bias.numpy() for _, bias in layers])

    def adopt(self, mlp: Mlp) -> None:
        for (weight, bias), new_weight, new_bias in zip(
            self.layers(self.flat.detach()), mlp.weights, mlp.biases, strict=True
        ):
            weight.copy_(torch.tensor(new_weight))
            bias.copy_(torch.tensor(new_bias))


class Adam(Stateful):
    """torch's Adam on a flat vector. The `Optimizer` class would add over a second of imports to every run."""

    saved = ("first", "second", "count")

    def __init__(self, flat: Tensor) -> None:
        self.flat = flat
        self.first, self.second = torch.zeros_like(flat), torch.zeros_like(flat)
        self.count = flat.new_zeros(())

    def descend(self, loss: Tensor, lr: float, max_norm: float = 1.0) -> None:
        (slope,) = torch.autograd.grad(loss, self.flat)
        slope *= max_norm / slope.norm().clamp_(min=max_norm)
        adam(
            [self.flat.detach()],
            [slope],
            [self.first],
            [self.second],
            [],
            [self.count],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=0.0,
            eps=1e-7,
            maximize=False,
        )


def parts(*tensors: Tensor) -> list[tuple[Tensor, ...]]:
    """The rows in order, in parts that stay in the CPU's cache."""
    return list(zip(*(tensor.split(2048) for tensor in tensors), strict=True))


def minibatches(tensors: Sequence[Tensor], size: int, passes: int, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    """Shuffled parts of near-equal size. A small batch is still cut into a few, to get a few steps."""
    rows = len(tensors[0])
    count = max(round(rows / size), min(4, rows // 32), 1)
    for _ in range(passes):
        order = torch.from_numpy(rng.permutation(rows)).to(tensors[0].device)
        for ids in order.tensor_split(count):
            yield [tensor.index_select(0, ids) for tensor in tensors]
