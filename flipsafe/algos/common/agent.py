"""What the on-policy algorithms share: an actor, a critic, and the way from a batch to advantages."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.advantages import gae
from flipsafe.algos.common.batch import Batch, Metrics, Problem
from flipsafe.algos.common.constraint import Controller
from flipsafe.algos.common.critic import Critic
from flipsafe.algos.settings import OnPolicy
from flipsafe.models.actor import Actor
from flipsafe.state import Stateful

BARRED = -1e4  # a logit that is never drawn; -inf would make 0 * -inf in the entropy and the KL


class Samples(NamedTuple):
    """A row per decision."""

    inputs: Tensor
    barred: Tensor
    choice: Tensor
    advantages: Tensor  # (B, 2): of reward and of risk, centred but in their own units


class Agent(Stateful):
    saved = ("actor", "critic", "controller", "rng")

    def __init__(self, problem: Problem, config: OnPolicy, rng: np.random.Generator) -> None:
        self.problem, self.config = problem, config
        self.rng, critic_rng = rng.spawn(2)
        self.actor = Actor(problem, config.hidden, config.initial_std, self.rng)
        clock = int(problem.risk.timed)
        self.critic = Critic(problem, config, self.actor.inputs + clock, 2, critic_rng)
        self.controller = Controller(problem, config.margin or 0.0)
        self.discounts = np.array([config.discount, config.cost_discount], np.float32) ** problem.repeat

    def pace(self, progress: float) -> float:
        """The factor on learning rates and the KL radius."""
        return max(1 - progress, 0.02) if self.config.decay else 1.0

    def digest(
        self, batch: Batch, progress: float, settled: bool = False
    ) -> tuple[Samples, Callable[[], None], Metrics]:
        """Estimate the risk and the advantages. The function sets the critic learning, on a second core if any."""
        self.controller.observe(batch, progress)
        moments = self.actor.moments
        if not moments.count:
            # The untrained policy ignores its inputs, so this does not change what collected the batch.
            moments.add(batch.obs)
        decisions, count = batch.ended.shape
        rows = decisions * count

        final_spent = (batch.spent[:-1] + batch.columns["cost"])[batch.ended]
        final_age = (batch.age[:-1] + batch.columns["length"])[batch.ended]
        inputs = self._inputs(batch.obs.reshape(rows + count, -1), batch.spent.ravel(), batch.age.ravel())
        values = self.critic.values(inputs).reshape(decisions + 1, count, 2)
        next_values = values[1:].copy()
        next_values[batch.ended] = self.critic.values(self._inputs(batch.final_obs, final_spent, final_age))
        # Under a large multiplier, a runner would otherwise learn to fall so as to escape later costs.
        next_values[batch.terminated] = 0, values[..., 1].mean() if self.config.charge_falls else 0
        if self.problem.risk.timed:
            # The critic has a clock, so a time-out is a true end. Reward beyond it would pay for overdrafts.
            next_values[batch.timed_out] = 0

        signals = np.stack([batch.columns["return"], self._charges(batch)], 2, dtype=np.float32)
        assert self.config.trace is not None
        trace = self.config.trace**self.problem.repeat
        estimates = gae(signals, values[:-1], next_values, batch.ended[..., None], self.discounts, trace)
        advantages = self._tensor(estimates.reshape(rows, 2))
        targets = advantages + self._tensor(values[:-1].reshape(rows, 2))

        barred = np.empty((rows, 0), np.float32)
        if "action_mask" in batch.extras:
            barred = np.float32(BARRED) * ~batch.extras["action_mask"].reshape(rows, -1)
        samples = Samples(
            inputs[:rows, : self.actor.inputs],
            self._tensor(barred),
            self._tensor(batch.extras["sample"].reshape(rows, *batch.extras["sample"].shape[2:])),
            advantages - advantages.mean(0),
        )
        if not settled:
            # The policy's inputs are made, so the normaliser may move for the next rollout.
            moments.add(batch.obs)
        explained = 1 - advantages.var(0, correction=0) / targets.var(0, correction=0).clamp(min=1e-30)
        names = ("critic/reward_explained", "critic/risk_explained")
        teach_critic = partial(self.critic.fit, inputs[:rows], targets, self.pace(progress))
        return samples, teach_critic, self.controller.metrics() | dict(zip(names, explained.tolist(), strict=True))

    def _charges(self, batch: Batch) -> np.ndarray:
        risk = self.problem.risk
        charges = batch.columns[risk.column]
        if risk.exposure_column:
            # The gradient of a ratio. With the limit in the estimate's place, staying unsafe would look cheap.
            return charges - self.controller.estimate.value * batch.columns[risk.exposure_column]
        cost = batch.columns["cost"]
        if "barrier_ratio" in batch.extras:
            # Under a shield damage is too rare to learn from, but the barrier rates every action.
            return np.minimum(batch.extras["barrier_ratio"], 2)
        if self.actor.budget is not None and cost.max() > 0:
            # An overdraft is too rare to learn from alone, so each cost counts too, as a share of what it takes.
            return charges + self.config.shaping * cost / (self.actor.budget + cost[cost > 0].mean())
        return charges

    def _inputs(self, obs: np.ndarray, spent: np.ndarray, age: np.ndarray) -> Tensor:
        """The policy's inputs, and for the critic a clock if the risk depends on it."""
        inputs = self.actor.policy().inputs(obs, spent)
        if self.problem.risk.timed:
            clock = 4 * np.minimum(age / self.controller.estimate.length, 2) - 2
            inputs = np.concatenate([inputs, clock[:, None]], axis=1, dtype=np.float32)
        return self._tensor(inputs)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.problem.device)
