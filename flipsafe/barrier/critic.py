"""Learns the barrier B = log(1 - b) from damage alone: what the critics of finite and of continuous actions share."""

import math
from abc import ABC, abstractmethod
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from flipsafe.algos.common.background import Background
from flipsafe.algos.common.batch import Batch, Metrics, Problem
from flipsafe.algos.common.minibatches import minibatches, parts
from flipsafe.algos.common.observations import ObservationStatistics
from flipsafe.algos.common.precision import gradient_dtype
from flipsafe.algos.common.replay import Reservoir
from flipsafe.barrier.config import BarrierConfig
from flipsafe.barrier.targets import NEAR, ROUNDING, barrier_targets, cost_unit, escape_targets, whole_units
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import MLP, InputSpec
from flipsafe.models.devices import Graphs
from flipsafe.models.head import HeadedNetwork
from flipsafe.models.parameters import FlatParameters, Optimizer, seeded
from flipsafe.policies.barriers import Barrier, ContinuousBarrier
from flipsafe.policies.networks import Network, snapshot
from flipsafe.policies.neural import CLIP
from flipsafe.risk.measures import budget_of
from flipsafe.state import Arrays, Stateful

OPTIMISM = -5.0  # the first logit: "everything is unsafe" is a fixed point too, so start far from it
TARGET_RATE = 0.03
# For each batch, however small: damage must still be carried back over many decisions.
FEWEST_STEPS, SMALLEST_MINIBATCH = 16, 256
EDGE = 0.02  # a state is near the edge unless every b is within this of 0, or of 1
LARGEST_HALF = 6e4  # that float16 holds
ROUTINE = 0.1  # the share of the other transitions that is kept


class BarrierCritic(Stateful, ABC):
    """The replay memory holds inputs in the units of the first batch, since the present ones keep moving.

    Its rows are a state, the next state, the action, the damage, and whether the episode goes on.
    """

    saved: tuple[str, ...] = (
        "unit", "escapes", "online", "target", "published", "optimizer", "statistics", "rng", "loss",
        "memory", "memory_mean", "memory_scale",
    )  # fmt: skip

    def __init__(self, problem: Problem, config: BarrierConfig, action_width: int, rng: np.random.Generator) -> None:
        self.config, self.rng, self.device = config, rng, problem.device
        self.whole_budget, self.discount = budget_of(problem.risk) or 0.0, config.discount**problem.repeat
        self.statistics = ObservationStatistics(problem, safety_only=True)
        self.size = size = self.statistics.size
        self.memory = Reservoir(config.memory, 2 * size + action_width + 2)
        self.memory_mean, self.memory_scale = np.zeros(size, np.float32), np.ones(size, np.float32)
        self.loss, self.dtype = 0.0, gradient_dtype(problem.device, MLP())
        self.background = Background(problem.threads, problem.device)
        self.build(0.0 if self.whole_budget else 1.0)

    @abstractmethod
    def barrier(self) -> Barrier | ContinuousBarrier:
        """The barrier as it was when the last batch came, so that acting need not wait for learning."""

    @abstractmethod
    def _new_network(self) -> HeadedNetwork: ...

    @abstractmethod
    def _actions(self, batch: Batch) -> np.ndarray:
        """(T, N, action width): as the memory holds them."""

    @abstractmethod
    def _loss(self, inputs: Tensor, action: Tensor, targets: Tensor) -> Tensor:
        """The online network's cross-entropy with the (B, heads) targets."""

    @abstractmethod
    def _options(self, weights: FlatParameters, inputs: Tensor) -> Tensor:
        """(B, heads, K) logits of the actions that a shield could fall back on."""

    def _ahead(self, options: Tensor, goes_on: Tensor) -> Tensor:
        """From (B, budgets, K) values of b in the next state to the (B, budgets) that the targets carry back."""
        return self.discount * options.amin(2)

    def build(self, unit: float, escapes: bool = True) -> None:
        """New networks. A `unit` of 0 says that no cost has been seen yet, in which to count the budget."""
        self.background.wait()
        self.unit, self.budget = unit, math.floor(self.whole_budget / unit + ROUNDING) if unit else 0
        self.escapes, self.heads = escapes, self.budget + 1 + escapes
        with seeded(self.rng):
            network = self._new_network()
        nn.init.constant_(network.head.bias, OPTIMISM)
        self.online, self.target, self.published = (FlatParameters(deepcopy(network), self.device) for _ in range(3))
        self.optimizer, self.graphs = Optimizer(self.online), Graphs(self.device)

    def restart(self) -> None:
        """Believe again that everything is safe."""
        self.build(self.unit)

    def adopt(self, barrier: Barrier | ContinuousBarrier, memory: Arrays) -> None:
        """Go on from a saved barrier. `memory` is that part of its critic's state, or empty."""
        if (hidden := barrier.network.hidden) != list(self.config.hidden):
            raise FlipsafeError(f"The saved barrier has other hidden layers. Add 'shield.hidden={hidden}'.")
        if not np.array_equal(barrier.normaliser.columns, self.statistics.layout.columns):
            raise FlipsafeError(
                "The saved barrier reads other observations than this run's would, so it must stay frozen."
            )
        self.build(barrier.unit, barrier.heads > barrier.budget + 1)
        self.statistics.adopt(barrier.normaliser)
        self.load_network(barrier.network, self.online, self.target, self.published)
        if len(rows := memory.get("memory.rows", np.empty(0))):
            if rows.shape[1:] != self.memory.rows.shape[1:]:
                raise FlipsafeError(
                    "The state in shield.init is not that of its barrier. Name its policy file instead."
                )
            self.memory.add(rows, self.rng)
            self.memory_mean, self.memory_scale = memory["memory_mean"], memory["memory_scale"]
            if len(self.memory) == self.memory.capacity:
                self.memory.seen = memory["memory.seen"].item()  # so that new rows push out no more than their share

    @staticmethod
    def load_network(network: Network, *copies: FlatParameters) -> None:
        for weights in copies:
            weights.module.load_state_dict({name: torch.tensor(x) for name, x in network.state_dict().items()})

    def mlp(self, inputs: int, outputs: int) -> HeadedNetwork:
        return HeadedNetwork(MLP().build(InputSpec(inputs, (inputs,)), self.config.hidden), inputs, outputs)

    def frozen(self, weights: FlatParameters, inputs: int) -> Network:
        return snapshot(weights.module, MLP(), InputSpec(inputs, (inputs,)), self.config.hidden)

    def publish(self) -> None:
        self.published.flat.copy_(self.online.flat)

    def update(self, batch: Batch, lr_scale: float) -> Metrics:
        self.background.wait()
        if not self.unit and (cost := batch.columns["cost"]).any():
            self.build(cost_unit(cost[cost > 0], self.whole_budget))
        self.publish()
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
        wanted = max(round(self.config.reuse * len(collected)), FEWEST_STEPS * SMALLEST_MINIBATCH)
        replayed = self.memory.sample(max(wanted - len(fresh), 0), self.rng)
        rows = torch.from_numpy(np.concatenate([fresh, replayed])).to(self.device)
        lr, size = self.config.lr * lr_scale, min(self.config.minibatch, wanted // FEWEST_STEPS)
        shuffled = minibatches([rows], size, 1, self.rng)
        losses = [self.graphs.call(self._descend, *self._fields(part), lr).clone() for (part,) in shuffled]
        self.loss = float(torch.stack(losses).mean())

    def _transitions(self, batch: Batch) -> np.ndarray:
        size = self.size
        inputs = self._stored(batch.obs.reshape(-1, batch.obs.shape[-1])).reshape(*batch.age.shape, size)
        rows = np.empty((*batch.ended.shape, self.memory.rows.shape[1]), np.float32)
        rows[..., :size], rows[..., size : 2 * size] = inputs[:-1], inputs[1:]
        rows[batch.ended, size : 2 * size] = self._stored(batch.final_obs)
        rows[..., 2 * size : -2] = self._actions(batch)
        rows[..., -2] = np.minimum(whole_units(batch.columns["cost"], self.unit or 1), self.budget + 1)
        if batch.clearance is not None:
            rows[..., -2] = np.maximum(rows[..., -2], NEAR * (batch.clearance < self.config.margin))
        if self.config.charge_falls:
            # Else a fall would be the surest end to all damage, and the shield would steer for it.
            rows[batch.terminated, -2] = np.maximum(rows[batch.terminated, -2], self.budget + NEAR)
        rows[..., -1] = ~batch.terminated
        return torch.from_numpy(rows).half().flatten(0, 1).numpy()

    def _stored(self, obs: np.ndarray) -> np.ndarray:
        x = self.statistics.layout.features(obs)
        x -= self.memory_mean
        x *= self.memory_scale
        return x.clip(-LARGEST_HALF, LARGEST_HALF, out=x)

    def _fields(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        rows, split = rows.float(), 2 * self.size
        inputs = torch.addcmul(self.shift, rows[:, :split], self.factor).clamp_(-CLIP, CLIP).to(self.dtype)
        return inputs[:, : self.size], inputs[:, self.size :], rows[:, split:-2], rows[:, -2], rows[:, -1]

    @torch.no_grad()
    def _telling(self, transitions: np.ndarray) -> np.ndarray:
        """Which transitions lie near the barrier's edge, or show damage."""
        flags = []
        for (rows,) in parts([torch.from_numpy(transitions).to(self.device)]):
            inputs, following, action, damage, _ = self._fields(rows)
            most, least = self._danger_range(inputs, following, action)
            undecided = least.sigmoid() < 1 - EDGE
            flags.append((damage >= 1) | (undecided & ((most.sigmoid() > EDGE) | (damage > 0))))
        return torch.cat(flags).numpy(force=True)

    @abstractmethod
    def _danger_range(self, inputs: Tensor, following: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """(B,) each: the highest logit of b around a transition, and the lowest."""

    def _descend(
        self, inputs: Tensor, following: Tensor, action: Tensor, damage: Tensor, goes_on: Tensor, lr: float
    ) -> Tensor:
        with torch.no_grad():
            options = self._options(self.target, following).sigmoid()
            targets = barrier_targets(self._ahead(options[:, : self.budget + 1], goes_on), damage, goes_on)
            if self.escapes:
                targets = torch.column_stack([targets, escape_targets(options[:, -1].amin(1), damage, goes_on)])
        loss = self._loss(inputs, action, targets)
        self.optimizer.step(loss, lr)
        self.target.flat.lerp_(self.online.flat, TARGET_RATE)
        return loss.detach()

    def state_dict(self) -> Arrays:
        self.background.wait()
        return super().state_dict()

    def load_state_dict(self, arrays: Arrays) -> None:
        self.build(arrays["unit"].item(), arrays["escapes"].item())
        super().load_state_dict(arrays)
