"""A policy on torch tensors. Its `decide` is the very code that runs on NumPy arrays."""

from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from flipsafe.policies.barriers import BaseBarrier
from flipsafe.policies.base import Context, Policy
from flipsafe.policies.modules import TorchNetwork, rebuild_network
from flipsafe.policies.networks import Network
from flipsafe.policies.neural import Bounds, Normaliser


def as_tensors(x: Any, device: torch.device | str = "cpu") -> Any:
    """A copy of a policy, or of a part of one, whose arrays are float32 or int64 tensors on `device`."""
    match x:
        case np.ndarray():
            return torch.tensor(x, dtype=torch.float32 if x.dtype.kind == "f" else torch.int64, device=device)
        case Network():
            network = deepcopy(x) if isinstance(x, TorchNetwork) else rebuild_network(x.design, x.state_dict())
            network.module.to(device)
            return network
        case Bounds():
            return Bounds(*as_tensors(list(x), device))
        case list():
            return [as_tensors(part, device) for part in x]
        case Policy() | BaseBarrier() | Normaliser():
            twin = copy(x)
            vars(twin).update({name: as_tensors(part, device) for name, part in vars(x).items()})
            return twin
    return x


class Noise(NamedTuple):
    """All the random numbers of one step, with a row for each episode."""

    toss: Tensor
    normal: Tensor
    gumbel: Tensor


class TensorContext(Context):
    """A context of tensors. In place of a generator it has the step's `Noise`, which the caller drew."""

    rng: Noise  # type: ignore[assignment]

    def narrow(self, coin: str, low: float, share: float) -> None:
        super().narrow(coin, low, share)
        if coin == "step":
            self.rng = self.rng._replace(toss=(self.rng.toss - low) / share)

    def toss(self) -> Tensor:
        return self.rng.toss

    def normal(self, width: int) -> Tensor:
        return self.rng.normal[:, :width]

    def gumbel(self, width: int) -> Tensor:
        return self.rng.gumbel[:, :width]
