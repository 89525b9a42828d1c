"""The barrier critic of a finite set of actions: an output for each."""

import numpy as np
from torch import Tensor, nn

from flipsafe.algos.common.batch import Batch, Problem
from flipsafe.barrier.config import BarrierConfig
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.barrier.targets import slipping
from flipsafe.models.head import HeadedNetwork
from flipsafe.models.parameters import FlatParameters
from flipsafe.policies.barriers import Barrier

# One decision hardly changes the time to the way out, so the network's error would choose among the actions.
# Advantage learning (Bellemare et al. 2016) widens their gaps by 1 / (1 - this), and keeps their order.
ACTION_GAP = 0.8


class FiniteCritic(BarrierCritic):
    def __init__(
        self, problem: Problem, config: BarrierConfig, action_set: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.action_set = action_set
        super().__init__(problem, config, 1, rng)

    def barrier(self) -> Barrier:
        network = self.frozen(self.published, self.size)
        return Barrier(self.statistics.normaliser(), network, self.action_set, self.budget, self.unit or 1.0)

    def _new_network(self) -> HeadedNetwork:
        return self.mlp(self.size, self.heads * len(self.action_set))

    def _actions(self, batch: Batch) -> np.ndarray:
        return batch.extras["sample"][..., None]

    def _options(self, weights: FlatParameters, inputs: Tensor) -> Tensor:
        return weights.module(inputs)[0].view(len(inputs), self.heads, -1)

    def _loss(self, inputs: Tensor, action: Tensor, targets: Tensor) -> Tensor:
        options = self._options(self.online, inputs)
        taken = options.gather(2, action.long()[:, None].expand(-1, self.heads, 1))[..., 0]
        if self.escapes:
            delay = (taken[:, -1].sigmoid() - options[:, -1].amin(1).sigmoid()).detach()
            targets[:, -1].add_(delay, alpha=ACTION_GAP).clamp_(max=1)
        return nn.functional.binary_cross_entropy_with_logits(taken, targets)

    def _ahead(self, options: Tensor, goes_on: Tensor) -> Tensor:
        if self.config.backup == "binary":
            # The exact barrier asks whether damage is possible, not how likely it is.
            return (options.amin(2) > self.config.threshold).float()
        return self.discount * slipping(options, self.config.caution, goes_on)

    def _danger_range(self, inputs: Tensor, following: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        here, there = (self._options(self.online, x)[:, : self.budget + 1] for x in (inputs, following))
        return here.amax((1, 2)).maximum(there.amax((1, 2))), here.amin((1, 2))
