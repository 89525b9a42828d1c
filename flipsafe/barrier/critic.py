"""Learns the barrier B = log(1 - b) from damage alone."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from flipsafe.algos.common.background import Background
from flipsafe.algos.common.batch import Batch, Metrics, Problem
from flipsafe.algos.common.products import gradient_dtype
from flipsafe.algos.common.replay import Reservoir
from flipsafe.barrier.config import BarrierConfig
from flipsafe.models.network import Adam, Network, minibatches, parts
from flipsafe.models.normalizer import RunningMeanStd
from flipsafe.policies.shielded import Barrier
from flipsafe.risk.measures import budget_of
from flipsafe.state import Arrays, Stateful

OPTIMISM = -5.0  # the first logit: "everything is unsafe" is a fixed point too, so start far from it
TARGET_RATE = 0.03
EDGE = 0.02  # a state is near the edge unless every b is within this of 0, or of 1
ROUTINE = 0.1  # the share of the other transitions that is kept


def barrier_targets(safest_next: Tensor, damage: Tensor, carry: Tensor) -> Tensor:
    """y(k) = 1 if damage > k, else carry * b'(s', k - damage), for each budget k.

    `safest_next` is (B, budgets); `carry` is the discount, or 0 after a termination. With one budget this
    is D + (1 - D) g b', which is B <- log(1 - D) + B' in probabilities.
    """
    left = torch.arange(safest_next.shape[1], device=damage.device) - damage[:, None]
    return torch.where(left < 0, 1, carry[:, None] * safest_next.gather(1, left.clamp(min=0)))


class BarrierCritic(Stateful):
    saved = ("network", "target", "published", "adam", "moments", "memory", "rng", "loss")

    def __init__(
        self, problem: Problem, config: BarrierConfig, action_set: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.config, self.action_set, self.rng, self.device = config, action_set, rng, problem.device
        self.budget = math.floor(budget_of(problem.risk) or 0)
        self.discount = config.discount**problem.repeat
        self.moments = RunningMeanStd(problem, safety_only=True)
        sizes = [self.moments.size, *config.hidden, (self.budget + 1) * len(action_set)]
        self.network, self.published = (Network(sizes, rng, problem.device) for _ in range(2))
        self.target = self.network.flat.detach().clone()
        self.adam = Adam(self.network.flat)
        self.memory = Reservoir(config.memory, 2 * self.moments.size + 3)
        self.loss, self.dtype = 0.0, gradient_dtype(problem.device)
        self.background = Background(problem.threads)
        finite = isinstance(problem.observation_space, spaces.Discrete)
        self.binary = config.backup == "binary" or (config.backup == "auto" and finite)
        self.restart()

    def restart(self) -> None:
        """Believe again that everything is safe."""
        self.background.wait()
        flat = self.network.flat.detach()
        weight, bias = self.network.layers(flat)[-1]
        weight.zero_()
        bias.fill_(OPTIMISM)
        self.target.copy_(flat)
        self.published.flat.detach().copy_(flat)

    def barrier(self) -> Barrier:
        """The barrier as it was when the last batch came, so that acting need not wait for learning."""
        return Barrier(self.moments.normaliser(), self.published.export(), self.action_set, self.budget)

    def update(self, batch: Batch, pace: float) -> Metrics:
        self.background.wait()
        self.published.flat.detach().copy_(self.network.flat.detach())
        metrics = {"barrier/loss": self.loss}
        self.moments.add(batch.obs)
        self.background.start(lambda: self._learn(batch, pace))
        return metrics

    def _learn(self, batch: Batch, pace: float) -> None:
        collected = self._transitions(batch)
        fresh = collected[self._telling(collected) | (self.rng.permutation(len(collected)) < ROUTINE * len(collected))]
        self.memory.add(fresh, self.rng)
        # The newest batch shows where the policy has found the barrier's errors, so all of it is used.
        replayed = self.memory.sample(max(round(self.config.reuse * len(collected)) - len(fresh), 0), self.rng)
        rows = torch.from_numpy(np.concatenate([fresh, replayed])).to(self.device)
        losses = [self._descend(part, pace) for (part,) in minibatches([rows], self.config.minibatch, 1, self.rng)]
        self.loss = float(torch.stack(losses).mean())

    def _transitions(self, batch: Batch) -> np.ndarray:
        """Rows of inputs, next inputs, action, whole units of damage, and whether the episode goes on."""
        normaliser, size = self.moments.normaliser(), self.moments.size
        inputs = normaliser(batch.obs.reshape(-1, batch.obs.shape[-1])).reshape(*batch.age.shape, size)
        rows = np.empty((*batch.ended.shape, 2 * size + 3), np.float32)
        rows[..., :size], rows[..., size:-3] = inputs[:-1], inputs[1:]
        rows[batch.ended, size:-3] = normaliser(batch.final_obs)
        rows[..., -3] = batch.extras["sample"]
        rows[..., -2] = np.clip(np.ceil(batch.columns["cost"]), 0, self.budget + 1)
        rows[..., -1] = ~batch.terminated
        return torch.from_numpy(rows).half().flatten(0, 1).numpy()

    @torch.no_grad()
    def _telling(self, transitions: np.ndarray) -> np.ndarray:
        """Which transitions lie near the barrier's edge, or show damage that it did not foresee."""
        flags = []
        for (rows,) in parts(torch.from_numpy(transitions).to(self.device)):
            here, there = (self._logits(x).sigmoid() for x in self._inputs(rows))
            near = (here.amax((1, 2)) > EDGE) | (there.amax((1, 2)) > EDGE) | (rows[:, -2] > 0)
            flags.append(near & (here.amin((1, 2)) < 1 - EDGE))
        return torch.cat(flags).numpy(force=True)

    def _inputs(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows[:, :-3].to(self.dtype).chunk(2, 1)

    def _logits(self, inputs: Tensor, flat: Tensor | None = None) -> Tensor:
        return self.network(inputs, flat).view(len(inputs), self.budget + 1, len(self.action_set))

    def _descend(self, rows: Tensor, pace: float) -> Tensor:
        inputs, following = self._inputs(rows)
        action, damage, goes_on = rows[:, -3:].long().unbind(1)
        with torch.no_grad():
            ahead = self._logits(following, self.target).sigmoid()
            if self.binary:
                # The exact barrier asks whether damage is possible, not how likely it is.
                targets = barrier_targets((ahead.amin(2) > self.config.threshold).float(), damage, goes_on)
            else:
                shaky = ahead.amin(2).lerp(ahead.mean(2), self.config.caution)
                targets = barrier_targets(shaky, damage, self.discount * goes_on)
        logits = self._logits(inputs).gather(2, action[:, None, None].expand(-1, self.budget + 1, 1))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits[..., 0], targets)
        self.adam.descend(loss, self.config.lr * pace)
        self.target.lerp_(self.network.flat.detach(), TARGET_RATE)
        return loss.detach()

    def state_dict(self) -> Arrays:
        self.background.wait()
        return super().state_dict()
