"""Learns the barrier B = log(1 - b) from damage alone."""

import math

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.background import Background
from flipsafe.algos.batch import Batch, Metrics, Problem
from flipsafe.algos.moments import Moments
from flipsafe.algos.network import Adam, Network, gradient_dtype, minibatches
from flipsafe.algos.replay import Reservoir
from flipsafe.algos.settings import BarrierConfig
from flipsafe.algos.shield import Barrier
from flipsafe.errors import require
from flipsafe.risk.measures import budget_of
from flipsafe.state import Arrays, Stateful

LARGEST_BUDGET = 100
OPTIMISM = -5.0  # the first logit: "everything is unsafe" is a fixed point too, so start far from it
TARGET_RATE = 0.02


def barrier_targets(safest_next: Tensor, damage: Tensor, carry: Tensor) -> Tensor:
    """y(k) = 1 if damage > k, else carry * b'(s', k - damage), for each budget k.

    `safest_next` is (B, budgets); `carry` is the discount, or 0 after a termination. With one budget this
    is D + (1 - D) g b', which is B <- log(1 - D) + B' in probabilities.
    """
    left = torch.arange(safest_next.shape[1], device=damage.device) - damage[:, None]
    return torch.where(left < 0, 1, carry[:, None] * safest_next.gather(1, left.clamp(min=0)))


class BarrierCritic(Stateful):
    saved = ("network", "target", "published", "adam", "moments", "memory", "rng", "loss")

    def __init__(self, problem: Problem, config: BarrierConfig, menu: np.ndarray, rng: np.random.Generator) -> None:
        self.config, self.menu, self.rng, self.device = config, menu, rng, problem.device
        budget = budget_of(problem.risk) or 0
        require("With a barrier, risk.budget", budget, 0, LARGEST_BUDGET)
        self.budget = math.floor(budget)
        self.discount = config.discount**problem.repeat
        self.moments = Moments(problem, safety_only=True)
        sizes = [self.moments.size, *config.hidden, (self.budget + 1) * len(menu)]
        self.network, self.published = (Network(sizes, rng, problem.device) for _ in range(2))
        self.network.layers(self.network.flat.detach())[-1][1].fill_(OPTIMISM)
        self.target = self.network.flat.detach().clone()
        self.published.flat.detach().copy_(self.target)
        self.adam = Adam(self.network.flat)
        self.memory = Reservoir(config.memory, 2 * self.moments.size + 3)
        self.loss = 0.0
        self.background = Background(problem.threads)

    def barrier(self) -> Barrier:
        """The barrier as it was when the last batch came, so that acting need not wait for learning."""
        return Barrier(self.moments.normaliser(), self.published.export(), self.menu, self.budget)

    def update(self, batch: Batch, pace: float) -> Metrics:
        self.background.wait()
        self.published.flat.detach().copy_(self.network.flat.detach())
        metrics = {"barrier/loss": self.loss}
        self.moments.add(batch.obs)
        self.background.start(lambda: self._learn(batch, pace))
        return metrics

    def _learn(self, batch: Batch, pace: float) -> None:
        fresh = self._transitions(batch)
        self.memory.add(fresh, self.rng)
        # The newest batch shows where the policy has found the barrier's errors, so all of it is used.
        replayed = self.memory.sample(round(max(self.config.reuse - 1, 0) * len(fresh)), self.rng)
        rows = torch.from_numpy(np.concatenate([fresh, replayed])).to(self.device)
        losses = [self._descend(part, pace) for (part,) in minibatches([rows], self.config.minibatch, 1, self.rng)]
        self.loss = float(torch.stack(losses).mean())

    def _transitions(self, batch: Batch) -> np.ndarray:
        """Rows of inputs, next inputs, action, whole units of damage, and whether the episode goes on."""
        assert batch.choice is not None
        normaliser, size = self.moments.normaliser(), self.moments.size
        inputs = normaliser(batch.obs.reshape(-1, batch.obs.shape[-1])).reshape(*batch.age.shape, size)
        rows = np.empty((*batch.ended.shape, 2 * size + 3), np.float32)
        rows[..., :size], rows[..., size:-3] = inputs[:-1], inputs[1:]
        rows[batch.ended, size:-3] = normaliser(batch.final_obs)
        rows[..., -3] = batch.choice
        rows[..., -2] = np.clip(np.ceil(batch.columns["cost"]), 0, self.budget + 1)
        rows[..., -1] = ~batch.terminated
        return torch.from_numpy(rows).half().flatten(0, 1).numpy()

    def _descend(self, rows: Tensor, pace: float) -> Tensor:
        size, shape = self.moments.size, (len(rows), self.budget + 1, len(self.menu))
        dtype = gradient_dtype(self.device)
        inputs, following = rows[:, :size].to(dtype), rows[:, size:-3].to(dtype)
        action, damage, goes_on = rows[:, -3:].long().unbind(1)
        with torch.no_grad():
            # One network picks the safest action and the other rates it, or the minimum would pick errors.
            safest = self.network(following).view(shape).argmin(2, keepdim=True)
            ahead = self.network(following, self.target).view(shape).gather(2, safest)[..., 0].sigmoid()
            targets = barrier_targets(ahead, damage, self.discount * goes_on)
        logits = self.network(inputs).view(shape).gather(2, action[:, None, None].expand(-1, shape[1], 1))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits[..., 0], targets)
        self.adam.descend(loss, self.config.lr * pace)
        self.target.lerp_(self.network.flat.detach(), TARGET_RATE)
        return loss.detach()

    def state_dict(self) -> Arrays:
        self.background.wait()
        return super().state_dict()
