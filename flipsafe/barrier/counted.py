"""The barrier critic of finite states, which counts outcomes and solves for its targets.

Backing up through a network would not do: on a cycle, one false "unsafe" keeps itself alive for ever.
"""

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.batch import Batch, Problem
from flipsafe.barrier.config import BarrierConfig
from flipsafe.barrier.critic import FEWEST_STEPS
from flipsafe.barrier.finite import FiniteCritic
from flipsafe.barrier.targets import barrier_targets, escape_targets

ESCAPE_SWEEPS = 48  # which leave 3% of the future out


def exact_targets(outcomes: Tensor, states: int, actions: int, budget: int, threshold: float) -> Tensor:
    """(S, budget + 2, A): b for each budget and then the way out, in the MDP that was seen. An untried action has 0.

    A row of `outcomes` is a state, an action, the next state, the damage, whether the episode goes on, and a count.
    b is the chance of too much damage, or of a state in which every b is over `threshold`: the least such solution.
    """
    state, action, following = outcomes[:, :3].long().unbind(1)
    damage, goes_on, count = outcomes[:, 3:].float().unbind(1)
    pair = state * actions + action
    share = count / torch.bincount(pair, count)[pair]

    def mean(values: Tensor) -> Tensor:
        total = values.new_zeros(states * actions, values.shape[1]).index_add_(0, pair, share[:, None] * values)
        return total.view(states, actions, -1)

    doomed = torch.zeros(states, budget + 1)
    while True:
        danger = mean(barrier_targets(doomed[following], damage, goes_on))
        doomed, before = (danger.amin(1) > threshold).float(), doomed
        if torch.equal(doomed, before):
            break
    escape = torch.zeros(states, actions, 1)
    for _ in range(ESCAPE_SWEEPS):
        escape = mean(escape_targets(escape.amin(1)[following, 0], damage, goes_on)[:, None])
    return torch.cat([danger, escape], 2).clamp(max=1).transpose(1, 2)


class CountedCritic(FiniteCritic):
    saved = (*FiniteCritic.saved, "outcomes")

    def __init__(
        self, problem: Problem, config: BarrierConfig, action_set: np.ndarray, rng: np.random.Generator
    ) -> None:
        super().__init__(problem, config, action_set, rng)
        self.outcomes = np.zeros((0, 6))

    def _learn(self, batch: Batch, lr_scale: float) -> None:
        collected = self._transitions(batch)
        self.memory.add(collected, self.rng)
        # A saved barrier that learns on has brought its memory.
        self._count(collected if len(self.outcomes) else self.memory.rows[: len(self.memory)])
        shape = self.size, len(self.action_set), self.budget
        table = exact_targets(torch.from_numpy(self.outcomes), *shape, self.config.threshold)[:, : self.heads]
        states = self.rng.permutation(self.size)[: self.config.minibatch]
        one_hot = (states[:, None] == np.arange(self.size)).astype(np.float32)
        inputs = torch.from_numpy(self.statistics.normaliser()(one_hot)).to(self.device, self.dtype)
        targets, lr = table[states].to(self.device), self.config.lr * lr_scale
        for _ in range(FEWEST_STEPS):
            logits = self._options(self.online, inputs)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets)
            self.optimizer.step(loss, lr)
        self.loss = float(loss.detach())

    def _count(self, rows: np.ndarray) -> None:
        size = self.size
        state, following = (
            (rows[:, start : start + size] / self.memory_scale + self.memory_mean).argmax(1) for start in (0, size)
        )
        new = np.column_stack([state, rows[:, -3], following, rows[:, -2:], np.ones(len(rows))])
        together = np.vstack([self.outcomes, new])
        distinct, index = np.unique(together[:, :-1], axis=0, return_inverse=True)
        self.outcomes = np.column_stack([distinct, np.bincount(index.ravel(), together[:, -1])])
