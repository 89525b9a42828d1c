"""The two action distributions, with just what the updates need.

Each is described by one (B, P) tensor of parameters, so a Fisher product is the same code for both.
"""

import math
from typing import Protocol

import torch
from torch import Tensor


class Distribution(Protocol):
    def log_prob(self, parameters: Tensor, choice: Tensor) -> Tensor: ...

    def entropy(self, parameters: Tensor) -> Tensor: ...

    def kl(self, old: Tensor, new: Tensor) -> Tensor: ...

    def fisher(self, parameters: Tensor, direction: Tensor) -> Tensor:
        """The Hessian of KL(old || new) in the parameters, at new = old, times `direction`, row by row."""
        ...


class Gaussian:
    """Parameters: the means, then the log standard deviations."""

    def log_prob(self, parameters: Tensor, choice: Tensor) -> Tensor:
        mean, log_std = parameters.chunk(2, 1)
        z = (choice - mean) * (-log_std).exp()
        return -torch.addcmul(log_std, z, z, value=0.5).sum(1) - 0.5 * math.log(2 * math.pi) * choice.shape[1]

    def entropy(self, parameters: Tensor) -> Tensor:
        return (parameters.chunk(2, 1)[1] + 0.5 * math.log(2 * math.pi * math.e)).sum(1)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        shift, log_ratio = (old - new).chunk(2, 1)
        precision = (-2 * new.chunk(2, 1)[1]).exp()
        return (0.5 * ((2 * log_ratio).expm1() + shift.square() * precision) - log_ratio).sum(1)

    def fisher(self, parameters: Tensor, direction: Tensor) -> Tensor:
        along_mean, along_log_std = direction.chunk(2, 1)
        return torch.cat([along_mean * (-2 * parameters.chunk(2, 1)[1]).exp(), 2 * along_log_std], 1)


class Categorical:
    """Parameters: the logits."""

    def log_prob(self, parameters: Tensor, choice: Tensor) -> Tensor:
        return parameters.log_softmax(1).gather(1, choice[:, None])[:, 0]

    def entropy(self, parameters: Tensor) -> Tensor:
        return -(parameters.softmax(1) * parameters.log_softmax(1)).sum(1)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        return (old.softmax(1) * (old.log_softmax(1) - new.log_softmax(1))).sum(1)

    def fisher(self, parameters: Tensor, direction: Tensor) -> Tensor:
        p = parameters.softmax(1)
        return p * (direction - (p * direction).sum(1, keepdim=True))
