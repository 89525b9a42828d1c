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


def refresh(twin: Any, x: Any) -> bool:
    """Copy x's values into what `as_tensors` made of an earlier x. False if more than values have changed."""
    match x:
        case np.ndarray():
            if same := isinstance(twin, Tensor) and twin.shape == x.shape:
                twin.copy_(torch.from_numpy(x))
            return same
        case Network():
            if not (isinstance(twin, TorchNetwork) and twin.design == x.design):
                return False
            theirs = x.state_dict()
            return all(refresh(tensor, theirs[name]) for name, tensor in twin.module.state_dict().items())
        case Bounds() | list():
            return isinstance(twin, type(x)) and len(twin) == len(x) and all(map(refresh, twin, x))
        case Policy() | BaseBarrier() | Normaliser():
            return type(twin) is type(x) and all(refresh(vars(twin).get(key), part) for key, part in vars(x).items())
    return twin is x or twin == x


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

    def stray(self, choices: Tensor, chance: Tensor | float) -> Tensor:
        if not (isinstance(chance, Tensor) or chance):
            return choices
        # A toss under the chance is still uniform, so it also picks the flag.
        toss, count = self.toss()[:, None], choices.shape[1]
        pick = (toss / chance * count).floor().clamp(max=count - 1)
        return torch.where(toss < chance, torch.arange(count, device=toss.device) == pick, choices)
