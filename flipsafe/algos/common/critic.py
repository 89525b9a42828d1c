"""One network for the values of a state: that of reward, and that of risk."""

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.background import Background
from flipsafe.algos.common.batch import Problem
from flipsafe.algos.common.products import gradient_dtype
from flipsafe.algos.settings import Learner
from flipsafe.models.network import Adam, Network, minibatches, parts
from flipsafe.state import Arrays, Stateful

MEMORY = 0.9  # of the targets' mean and spread, per batch


class Critic(Stateful):
    """Learns standardised targets, so the units of reward and cost do not matter (van Hasselt's PopArt)."""

    saved = ("network", "adam", "rng", "mean", "spread")

    def __init__(self, problem: Problem, config: Learner, inputs: int, values: int, rng: np.random.Generator) -> None:
        self.config, self.rng, self.dtype = config, rng, gradient_dtype(problem.device)
        self.network = Network([inputs, *config.hidden, values], rng, problem.device)
        self.adam = Adam(self.network.flat)
        self.mean, self.spread = torch.zeros(2, values, device=problem.device)
        self.background = Background(problem.threads)

    def values(self, inputs: Tensor) -> np.ndarray:
        self.background.wait()
        flat = self.network.flat.detach()
        outputs = torch.cat(self.background.map(lambda part: self.network(part[0], flat), parts(inputs)))
        return (outputs * self.spread + self.mean).numpy(force=True)

    def fit(self, inputs: Tensor, targets: Tensor, pace: float) -> None:
        self.background.start(lambda: self._fit(inputs, targets, pace))

    def _fit(self, inputs: Tensor, targets: Tensor, pace: float) -> None:
        self._rescale(targets)
        standard = (targets - self.mean) / torch.where(self.spread > 0, self.spread, 1)
        config = self.config
        for x, y in minibatches([inputs.to(self.dtype), standard], config.minibatch, config.critic_passes, self.rng):
            self.adam.descend(torch.nn.functional.mse_loss(self.network(x), y), config.critic_lr * pace)

    @torch.no_grad()
    def _rescale(self, targets: Tensor) -> None:
        """Follow the targets' mean and spread, and change the last layer so that no value changes."""
        keep = MEMORY * (self.spread > 0)
        mean = keep * self.mean + (1 - keep) * targets.mean(0)
        spread = (keep * self.spread**2 + (1 - keep) * (targets - mean).square().mean(0)).sqrt()
        divisor = torch.where(spread > 0, spread, 1)
        weight, bias = self.network.layers(self.network.flat.detach())[-1]
        weight *= self.spread / divisor
        bias.copy_(torch.where(self.spread > 0, (bias * self.spread + self.mean - mean) / divisor, 0))
        self.mean, self.spread = mean, spread

    def state_dict(self) -> Arrays:
        self.background.wait()
        return super().state_dict()
