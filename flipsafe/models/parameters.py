"""A module's parameters as one vector, and the optimiser that steps it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from flipsafe.state import Arrays, Stateful, nest, unnest

Module = TypeVar("Module", bound=nn.Module)


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Modules draw their first weights from torch's global generator, which is the caller's and must not move."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


class FlatParameters(Stateful, Generic[Module]):
    """Makes a module's parameters, and their gradients, views into one vector each.

    A trust-region step is such a vector. And on small networks, clipping and Adam take a fraction of the time on one
    tensor that they take on one for each layer. Matrices lie transposed, which is the order that `x @ W` reads.
    """

    saved = ("flat",)

    def __init__(self, module: Module, device: str) -> None:
        # Dropout or batch statistics would set the policy that learns apart from the one that acted.
        self.module = module.to(device).eval()
        self.tensors = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.flat = self.join(self.tensors).detach()
        self.flat.grad = torch.zeros_like(self.flat)
        for parameter, value, gradient in zip(
            self.tensors, self.split(self.flat), self.split(self.flat.grad), strict=True
        ):
            parameter.data, parameter.grad = value, gradient

    @staticmethod
    def join(tensors: Iterable[Tensor]) -> Tensor:
        return torch.cat([(tensor.T if tensor.dim() == 2 else tensor).reshape(-1) for tensor in tensors])

    def split(self, vector: Tensor) -> list[Tensor]:
        pieces = vector.split_with_sizes([tensor.numel() for tensor in self.tensors])
        return [
            piece.view(like.shape[::-1]).T if like.dim() == 2 else piece.view(like.shape)
            for piece, like in zip(pieces, self.tensors, strict=True)
        ]

    def gradient(self, outputs: Tensor, weights: Tensor, create_graph: bool = False) -> Tensor:
        """Of the outputs' weighted sum. The graph is kept, and threads may share it."""
        return self.join(
            torch.autograd.grad(
                outputs, self.tensors, weights, retain_graph=True, create_graph=create_graph, materialize_grads=True
            )
        )

    def _constants(self) -> dict[str, Tensor]:
        """Buffers and frozen parameters. They may be random, so they are saved too."""
        return {name: x for name, x in self.module.state_dict(keep_vars=True).items() if not x.requires_grad}

    def state_dict(self) -> Arrays:
        return super().state_dict() | nest("constant", {k: x.numpy(force=True) for k, x in self._constants().items()})

    def load_state_dict(self, arrays: Arrays) -> None:
        super().load_state_dict(arrays)
        saved = unnest("constant", arrays)
        for name, tensor in self._constants().items():
            tensor.copy_(torch.tensor(saved[name]))


class Optimizer(Stateful):
    """Adam with a clipped gradient. torch's functional form spares each process the 0.8 s that its class imports."""

    saved = ("exp_avg", "exp_avg_sq", "steps")

    def __init__(self, parameters: FlatParameters, max_norm: float = 1.0) -> None:
        self.flat, self.tensors, self.max_norm = parameters.flat, parameters.tensors, max_norm
        self.exp_avg, self.exp_avg_sq = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.steps = self.flat.new_zeros(())

    def step(self, loss: Tensor, lr: float) -> None:
        gradient = self.flat.grad
        assert gradient is not None
        gradient.zero_()
        loss.backward(inputs=self.tensors)
        gradient *= self.max_norm / gradient.norm().clamp_(min=self.max_norm)
        adam(
            [self.flat], [gradient], [self.exp_avg], [self.exp_avg_sq], [], [self.steps], fused=True,
            lr=lr, beta1=0.9, beta2=0.999, eps=1e-7, weight_decay=0, amsgrad=False, maximize=False,
        )  # fmt: skip
