"""Learns the barrier B = log(1 - b) from damage alone."""

import math
from copy import deepcopy

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from flipsafe.algos.common.background import Background
from flipsafe.algos.common.batch import Batch, Metrics, Problem
from flipsafe.algos.common.minibatches import minibatches, parts
from flipsafe.algos.common.observations import ObservationStatistics
from flipsafe.algos.common.precision import gradient_dtype
from flipsafe.algos.common.replay import Reservoir
from flipsafe.barrier.config import BarrierConfig
from flipsafe.models.config import MLP, InputSpec
from flipsafe.models.head import HeadedNetwork
from flipsafe.models.parameters import FlatParameters, Optimizer, seeded
from flipsafe.policies.networks import snapshot
from flipsafe.policies.neural import CLIP
from flipsafe.policies.shielded import Barrier
from flipsafe.risk.measures import budget_of
from flipsafe.state import Arrays, Stateful

OPTIMISM = -5.0  # the first logit: "everything is unsafe" is a fixed point too, so start far from it
TARGET_RATE = 0.03
EDGE = 0.02  # a state is near the edge unless every b is within this of 0, or of 1
LARGEST_HALF = 6e4  # that float16 holds
ROUTINE = 0.1  # the share of the other transitions that is kept


def barrier_targets(safest_next: Tensor, damage: Tensor, carry: Tensor) -> Tensor:
    """y(k) = 1 if damage > k, else carry * b'(s', k - damage), for each budget k.

    `safest_next` is (B, budgets); `carry` is the discount, or 0 after a termination. With one budget this
    is D + (1 - D) g b', which is B <- log(1 - D) + B' in probabilities.
    """
    left = torch.arange(safest_next.shape[1], device=damage.device) - damage[:, None]
    return torch.where(left < 0, 1, carry[:, None] * safest_next.gather(1, left.clamp(min=0)))


class BarrierCritic(Stateful):
    """The replay memory holds inputs in the units of the first batch, since the present ones keep moving."""

    saved = (
        "online", "target", "published", "optimizer", "statistics", "rng", "loss",
        "memory", "memory_mean", "memory_scale",
    )  # fmt: skip

    def __init__(
        self, problem: Problem, config: BarrierConfig, action_set: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.config, self.action_set, self.rng, self.device = config, action_set, rng, problem.device
        self.budget = math.floor(budget_of(problem.risk) or 0)
        self.discount = config.discount**problem.repeat
        self.statistics = ObservationStatistics(problem, safety_only=True)
        size = self.statistics.size
        self.inputs = InputSpec(size, (size,))
        with seeded(rng):
            network = HeadedNetwork(MLP().build(self.inputs, config.hidden), size, (self.budget + 1) * len(action_set))
        self.online, self.target, self.published = (FlatParameters(deepcopy(network), self.device) for _ in range(3))
        self.optimizer = Optimizer(self.online)
        self.memory = Reservoir(config.memory, 2 * size + 3)
        self.memory_mean, self.memory_scale = np.zeros(size, np.float32), np.ones(size, np.float32)
        self.loss, self.dtype = 0.0, gradient_dtype(problem.device, MLP())
        self.background = Background(problem.threads)
        finite = isinstance(problem.observation_space, spaces.Discrete)
        self.binary = config.backup == "binary" or (config.backup == "auto" and finite)
        self.restart()

    @torch.no_grad()
    def restart(self) -> None:
        """Believe again that everything is safe."""
        self.background.wait()
        head = self.online.module.head
        head.weight.zero_()
        head.bias.fill_(OPTIMISM)
        self.target.flat.copy_(self.online.flat)
        self.published.flat.copy_(self.online.flat)

    def barrier(self) -> Barrier:
        """The barrier as it was when the last batch came, so that acting need not wait for learning."""
        network = snapshot(self.published.module, MLP(), self.inputs, self.config.hidden)
        return Barrier(self.statistics.normaliser(), network, self.action_set, self.budget)

    def update(self, batch: Batch, lr_scale: float) -> Metrics:
        self.background.wait()
        self.published.flat.copy_(self.online.flat)
        metrics = {"barrier/loss": self.loss}
        self.statistics.add(batch.obs)
        present = self.statistics.normaliser()
        if not self.memory.seen:
            self.memory_mean, self.memory_scale = present.mean, present.scale
        # From the memory's units to the present ones, for both states of a row.
        factor, shift = present.scale / self.memory_scale, (self.memory_mean - present.mean) * present.scale
        self.factor, self.shift = (torch.from_numpy(np.tile(x, 2)).to(self.device) for x in (factor, shift))
        self.background.start(lambda: self._learn(batch, lr_scale))
        return metrics

    def _learn(self, batch: Batch, lr_scale: float) -> None:
        collected = self._transitions(batch)
        fresh = collected[self._telling(collected) | (self.rng.permutation(len(collected)) < ROUTINE * len(collected))]
        self.memory.add(fresh, self.rng)
        # The newest batch shows where the policy has found the barrier's errors, so all of it is used.
        replayed = self.memory.sample(max(round(self.config.reuse * len(collected)) - len(fresh), 0), self.rng)
        rows = torch.from_numpy(np.concatenate([fresh, replayed])).to(self.device)
        losses = [self._descend(part, lr_scale) for (part,) in minibatches([rows], self.config.minibatch, 1, self.rng)]
        self.loss = float(torch.stack(losses).mean())

    def _transitions(self, batch: Batch) -> np.ndarray:
        """Rows of inputs, next inputs, action, whole units of damage, and whether the episode goes on."""
        size = self.inputs.size
        inputs = self._stored(batch.obs.reshape(-1, batch.obs.shape[-1])).reshape(*batch.age.shape, size)
        rows = np.empty((*batch.ended.shape, 2 * size + 3), np.float32)
        rows[..., :size], rows[..., size:-3] = inputs[:-1], inputs[1:]
        rows[batch.ended, size:-3] = self._stored(batch.final_obs)
        rows[..., -3] = batch.extras["sample"]
        rows[..., -2] = np.clip(np.ceil(batch.columns["cost"]), 0, self.budget + 1)
        rows[..., -1] = ~batch.terminated
        return torch.from_numpy(rows).half().flatten(0, 1).numpy()

    def _stored(self, obs: np.ndarray) -> np.ndarray:
        x = self.statistics.layout.features(obs)
        x -= self.memory_mean
        x *= self.memory_scale
        return x.clip(-LARGEST_HALF, LARGEST_HALF, out=x)

    @torch.no_grad()
    def _telling(self, transitions: np.ndarray) -> np.ndarray:
        """Which transitions lie near the barrier's edge, or show damage that it did not foresee."""
        flags = []
        for (rows,) in parts([torch.from_numpy(transitions).to(self.device)]):
            here, there = (self._logits(self.online, x).sigmoid() for x in self._inputs(rows))
            near = (here.amax((1, 2)) > EDGE) | (there.amax((1, 2)) > EDGE) | (rows[:, -2] > 0)
            flags.append(near & (here.amin((1, 2)) < 1 - EDGE))
        return torch.cat(flags).numpy(force=True)

    def _inputs(self, rows: Tensor) -> tuple[Tensor, ...]:
        return (
            torch.addcmul(self.shift, rows[:, :-3].float(), self.factor).clamp_(-CLIP, CLIP).to(self.dtype).chunk(2, 1)
        )

    def _logits(self, weights: FlatParameters, inputs: Tensor) -> Tensor:
        return weights.module(inputs)[0].view(len(inputs), self.budget + 1, len(self.action_set))

    def _descend(self, rows: Tensor, lr_scale: float) -> Tensor:
        inputs, following = self._inputs(rows)
        action, damage, goes_on = rows[:, -3:].long().unbind(1)
        with torch.no_grad():
            ahead = self._logits(self.target, following).sigmoid()
            if self.binary:
                # The exact barrier asks whether damage is possible, not how likely it is.
                targets = barrier_targets((ahead.amin(2) > self.config.threshold).float(), damage, goes_on)
            else:
                shaky = ahead.amin(2).lerp(ahead.mean(2), self.config.caution)
                targets = barrier_targets(shaky, damage, self.discount * goes_on)
        logits = self._logits(self.online, inputs).gather(2, action[:, None, None].expand(-1, self.budget + 1, 1))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits[..., 0], targets)
        self.optimizer.step(loss, self.config.lr * lr_scale)
        self.target.flat.lerp_(self.online.flat, TARGET_RATE)
        return loss.detach()

    def state_dict(self) -> Arrays:
        self.background.wait()
        return super().state_dict()
