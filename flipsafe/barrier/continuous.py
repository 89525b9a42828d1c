"""The barrier critic of continuous actions, with a recovery actor in place of the minimum over them.

After Recovery RL (Thananjeyan et al. 2021).
"""

from copy import deepcopy

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from flipsafe.algos.common.batch import Batch, Problem
from flipsafe.barrier.config import BarrierConfig
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.models.head import HeadedNetwork
from flipsafe.models.parameters import FlatParameters, Optimizer, seeded
from flipsafe.policies.barriers import Barrier, ContinuousBarrier
from flipsafe.policies.neural import Bounds
from flipsafe.state import Arrays

# The weight of the recovery actor's squared distance from the actions that were taken. The critic knows no others, and
# where nothing threatens, a robot should go on as it was.
IMITATION = 0.3


class ContinuousCritic(BarrierCritic):
    saved = (*BarrierCritic.saved, "recovery", "published_recovery", "recovery_optimizer")

    def __init__(self, problem: Problem, config: BarrierConfig, rng: np.random.Generator) -> None:
        assert isinstance(problem.action_space, spaces.Box)
        self.box, self.width = Bounds.of(problem.action_space), spaces.flatdim(problem.action_space)
        super().__init__(problem, config, self.width, rng)
        with seeded(rng):
            actor = self.mlp(self.size, self.width)
        self.recovery, self.published_recovery = (FlatParameters(deepcopy(actor), self.device) for _ in range(2))
        self.recovery_optimizer = Optimizer(self.recovery)

    def barrier(self) -> ContinuousBarrier:
        networks = self.frozen(self.published, self.size + self.width), self.frozen(self.published_recovery, self.size)
        return ContinuousBarrier(self.statistics.normaliser(), *networks, self.budget, self.unit or 1.0)

    def adopt(self, barrier: Barrier | ContinuousBarrier, memory: Arrays) -> None:
        assert isinstance(barrier, ContinuousBarrier)
        super().adopt(barrier, memory)
        self.load_network(barrier.recovery, self.recovery, self.published_recovery)

    def publish(self) -> None:
        super().publish()
        self.published_recovery.flat.copy_(self.recovery.flat)

    def _new_network(self) -> HeadedNetwork:
        return self.mlp(self.size + self.width, self.heads)

    def _actions(self, batch: Batch) -> np.ndarray:
        centre, half = self.box[:2]
        return (batch.action.reshape(*batch.ended.shape, -1) - centre) / np.where(half > 0, half, 1)

    def _safest(self, inputs: Tensor) -> Tensor:
        return self.recovery.module(inputs)[0].tanh()

    def _rate(self, weights: FlatParameters, inputs: Tensor, action: Tensor) -> Tensor:
        return weights.module(torch.cat([inputs, action.to(inputs.dtype)], 1))[0]

    def _taken(self, inputs: Tensor, action: Tensor) -> Tensor:
        return self._rate(self.online, inputs, action)

    def _loss(self, inputs: Tensor, action: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self._taken(inputs, action), targets)

    def _options(self, weights: FlatParameters, inputs: Tensor) -> Tensor:
        return self._rate(weights, inputs, self._safest(inputs))[..., None]

    def _danger_range(self, inputs: Tensor, following: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        logits = self._taken(inputs, action)[:, : self.budget + 1]
        # Other actions are not rated, so no state is taken for doomed.
        return logits.amax(1), torch.zeros_like(logits[:, 0])

    def _descend(
        self, inputs: Tensor, following: Tensor, action: Tensor, damage: Tensor, goes_on: Tensor, lr: float
    ) -> Tensor:
        """The recovery actor maximises B = -softplus(logit), near the actions that were taken."""
        half = len(inputs) // 2 + 1
        safest = self._safest(inputs[:half])
        barrier = -nn.functional.softplus(self._taken(inputs[:half], safest)).mean()
        self.recovery_optimizer.step(IMITATION * (safest - action[:half]).square().mean() - barrier, lr)
        return super()._descend(inputs, following, action, damage, goes_on, lr)
