"""The action distributions, with just what the updates need.

Each is described by one (..., P) tensor of parameters, so a Fisher product is the same code for all. They spare each
minibatch the objects and checks of `torch.distributions`, against which they are tested.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

LOG_BARRIER = 0.1  # its weight beside the entropy's


class Distribution(nn.Module):
    """Calling it turns a network's outputs into the distribution's parameters."""

    outputs: int  # that it takes from the network
    dimensions = 1  # independent parts of an action

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs

    def log_prob(self, parameters: Tensor, sample: Tensor) -> Tensor:
        raise NotImplementedError

    def entropy(self, parameters: Tensor) -> Tensor:
        raise NotImplementedError

    def exploration(self, parameters: Tensor) -> Tensor:
        """The bonus that keeps a policy from narrowing too soon, as a mean over the rows."""
        return self.entropy(parameters).mean()

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        """KL(p || q)."""
        raise NotImplementedError

    def fisher(self, parameters: Tensor, direction: Tensor) -> Tensor:
        """The Hessian of KL(p || q) in q's parameters, at q = p, times `direction`, row by row."""
        raise NotImplementedError


class Gaussian(Distribution):
    """Parameters: the means, then the log standard deviations, which do not depend on the state."""

    def __init__(self, size: int, std: float) -> None:
        super().__init__()
        self.outputs = self.dimensions = size
        self.log_std = nn.Parameter(torch.full((size,), math.log(std)))

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs, self.log_std.expand_as(outputs)], -1)

    def log_prob(self, parameters: Tensor, sample: Tensor) -> Tensor:
        mean, log_std = parameters.chunk(2, -1)
        z = (sample - mean) * (-log_std).exp()
        return -torch.addcmul(log_std, z, z, value=0.5).sum(-1) - 0.5 * math.log(2 * math.pi) * self.dimensions

    def entropy(self, parameters: Tensor) -> Tensor:
        return (parameters.chunk(2, -1)[1] + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        shift, log_ratio = (p - q).chunk(2, -1)
        precision = (-2 * q.chunk(2, -1)[1]).exp()
        return (0.5 * ((2 * log_ratio).expm1() + shift.square() * precision) - log_ratio).sum(-1)

    def exploration(self, parameters: Tensor) -> Tensor:
        return self.log_std.sum()  # the entropy, but for a constant

    def fisher(self, parameters: Tensor, direction: Tensor) -> Tensor:
        along_mean, along_log_std = direction.chunk(2, -1)
        return torch.cat([along_mean * (-2 * parameters.chunk(2, -1)[1]).exp(), 2 * along_log_std], -1)


class SquashedGaussian(Distribution):
    """tanh of a Gaussian. Parameters: the means, then the log standard deviations, all from the network."""

    def __init__(self, size: int, log_std_range: tuple[float, float]) -> None:
        super().__init__()
        self.outputs, self.dimensions, self.log_std_range = 2 * size, size, log_std_range

    def rsample(self, parameters: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action in (-1, 1) that gradients pass through, and its log density. `noise` is standard normal."""
        mean, log_std = parameters.chunk(2, -1)
        log_std = log_std.clamp(*self.log_std_range)
        draw = mean + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - draw - nn.functional.softplus(-2 * draw))  # of tanh, in a form that stays finite
        return draw.tanh(), -(log_std + log_slope + (noise.square() + math.log(2 * math.pi)) / 2).sum(-1)


def log_softmax(logits: Tensor) -> Tensor:
    """Over the last dimension. On a CPU, rows shorter than a vector register are several times quicker as columns."""
    return logits.mT.log_softmax(-2).mT if logits.dim() > 1 and logits.shape[-1] < 16 else logits.log_softmax(-1)


def _exp(log_p: Tensor) -> Tensor:
    """A masked action's probability would underflow, which is slow."""
    return log_p.clamp(min=-60).exp()


class Categorical(Distribution):
    """Parameters: the logits."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.outputs = count

    def log_prob(self, parameters: Tensor, sample: Tensor) -> Tensor:
        return log_softmax(parameters).gather(-1, sample[..., None])[..., 0]

    def entropy(self, parameters: Tensor) -> Tensor:
        log_p = log_softmax(parameters)
        return -(_exp(log_p) * log_p).sum(-1)

    def exploration(self, parameters: Tensor) -> Tensor:
        """The entropy, plus a little of the mean log probability (the log barrier of Agarwal et al. 2021).

        The entropy's gradient vanishes with an action's probability, so it cannot bring back an action that the
        reward drove out before the multiplier had risen. The barrier's does not. Masked actions get neither.
        """
        log_p = log_softmax(parameters).clamp(min=-30)
        return ((LOG_BARRIER / log_p.shape[1] - log_p.exp()) * log_p).sum() / len(log_p)

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        log_p = log_softmax(p)
        return (_exp(log_p) * (log_p - log_softmax(q))).sum(-1)

    def fisher(self, parameters: Tensor, direction: Tensor) -> Tensor:
        p = _exp(log_softmax(parameters))
        return p * (direction - (p * direction).sum(-1, keepdim=True))


class MultiCategorical(Distribution):
    """Independent softmaxes. Parameters: their logits, one after another."""

    def __init__(self, counts: Sequence[int]) -> None:
        super().__init__()
        self.counts = [int(count) for count in counts]
        self.outputs, self.dimensions = sum(self.counts), len(self.counts)
        self.one = Categorical(max(self.counts))

    def _parts(self, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
        return zip(*(tensor.split_with_sizes(self.counts, -1) for tensor in tensors), strict=True)

    def log_prob(self, parameters: Tensor, sample: Tensor) -> Tensor:
        pairs = zip(self._parts(parameters), sample.unbind(-1), strict=True)
        return torch.stack([self.one.log_prob(logits, index) for (logits,), index in pairs]).sum(0)

    def entropy(self, parameters: Tensor) -> Tensor:
        return torch.stack([self.one.entropy(*part) for part in self._parts(parameters)]).sum(0)

    def exploration(self, parameters: Tensor) -> Tensor:
        return torch.stack([self.one.exploration(*part) for part in self._parts(parameters)]).sum()

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        return torch.stack([self.one.kl(*part) for part in self._parts(p, q)]).sum(0)

    def fisher(self, parameters: Tensor, direction: Tensor) -> Tensor:
        return torch.cat([self.one.fisher(*part) for part in self._parts(parameters, direction)], -1)
