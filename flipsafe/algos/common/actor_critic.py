"""What the on-policy algorithms share: an actor, a critic, and the way from a batch to advantages."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.advantages import gae
from flipsafe.algos.common.batch import Batch, Metrics, Problem
from flipsafe.algos.common.config import OnPolicyConfig
from flipsafe.algos.common.constraint import Constraint
from flipsafe.algos.common.critic import Critic
from flipsafe.algos.common.trainable import TrainablePolicy, distribution_for
from flipsafe.models.actor import MASKED
from flipsafe.models.config import MLP
from flipsafe.models.devices import native
from flipsafe.policies.arrays import Array, namespace
from flipsafe.risk.measures import budget_of
from flipsafe.state import Stateful


class Samples(NamedTuple):
    """A row for each decision. For a policy with memory, a row for each environment's sequence of decisions."""

    inputs: Tensor
    mask: Tensor | None
    state: Tensor | None  # the memory at a sequence's start
    ended: Tensor | None
    sample: Tensor  # what the policy drew
    advantages: Tensor  # (..., 1 + m): of reward and of each risk, centred but in their own units

    @property
    def observed(self) -> tuple[Tensor | None, ...]:
        """The actor's arguments."""
        return self[:4]

    def by_decision(self, tensor: Tensor) -> Tensor:
        """One of the fields, with a row for each decision, as the actor gives its outputs."""
        return tensor.flatten(0, self.inputs.dim() - 2)

    def by_row(self, tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, self.inputs.shape[:-1])


class Advantages(NamedTuple):
    samples: Samples
    units: np.ndarray  # (m,): what a gap of 1 comes to per decision, in the units of each risk's advantage
    fit_critic: Callable[[], None]  # sets the critic learning, on a second core if there is one
    metrics: Metrics


class ActorCritic(Stateful):
    saved = ("policy", "critic", "constraints", "rng")

    def __init__(self, problem: Problem, config: OnPolicyConfig, rng: np.random.Generator) -> None:
        self.problem, self.config = problem, config
        self.rng, critic_rng = rng.spawn(2)
        distribution = distribution_for(problem, config.initial_std)
        self.policy = TrainablePolicy(problem, config.hidden, distribution, config.budget(problem.risk), self.rng)
        self.constraints = [Constraint(risk, problem, config.margin or 0.0) for risk in problem.risk.constraints()]
        # The critic reads the actor's memory, and so needs none of its own.
        model = MLP() if self.policy.state_size else problem.model
        inputs = self.policy.inputs._replace(size=self.policy.inputs.size + self.policy.state_size + problem.risk.timed)
        self.critic = Critic(problem, config, model, inputs, 1 + len(self.constraints), critic_rng)
        discounts = [config.discount, *(config.cost_discount for _ in self.constraints)]
        self.discounts = self._native(np.array(discounts, np.float32) ** problem.repeat)

    def lr_scale(self, progress: float) -> float:
        """The factor on learning rates and the KL radius."""
        return max(1 - progress, 0.02) if self.config.decay else 1.0

    def compute_advantages(self, batch: Batch, progress: float, settled: bool = False) -> Advantages:
        """Also brings the risk estimates up to date and, unless training has settled, the inputs' statistics."""
        for constraint in self.constraints:
            constraint.observe(batch, progress)
        statistics = self.policy.statistics
        if not statistics.count:
            # The untrained policy ignores its inputs, so this does not change what collected the batch.
            statistics.add(batch.obs)
        inputs, values, next_values = self._values(batch)
        if not settled:
            # The inputs are made, so the statistics may move for the next rollout.
            statistics.add(batch.obs)

        signals = [self.config.reward(batch, self.problem.risk), *(self._signal(batch, c) for c in self.constraints)]
        stacked, trace = np.stack(signals, 2, dtype=np.float32), self.config.trace**self.problem.repeat
        ended = self._native(batch.ended[..., None])
        estimates = gae(self._native(stacked), values, next_values, ended, self.discounts, trace)
        advantages = self._tensor(estimates).flatten(0, 1)
        targets = advantages + self._tensor(values).flatten(0, 1)

        errors = advantages.var(0, correction=0)
        explained = 1 - errors / targets.var(0, correction=0).clamp(min=1e-30)
        names = ["critic/reward_explained", *(c.tag("critic/risk_explained") for c in self.constraints)]
        metrics = dict(zip(names, explained.tolist(), strict=True))
        metrics["critic/loss"] = float((1 - explained).mean())
        for constraint in self.constraints:
            metrics |= constraint.metrics()
        return Advantages(
            self._samples(batch, inputs[:, : self.policy.inputs.size], advantages - advantages.mean(0)),
            np.array([c.scale * c.exposure_rate for c in self.constraints]),
            partial(self.critic.fit, inputs, targets, self.lr_scale(progress)),
            metrics,
        )

    def _values(self, batch: Batch) -> tuple[Tensor, Array, Array]:
        """The critic's inputs for each decision, its (T, N, 1 + m) values, and those of the states that followed."""
        encode = self.policy.encoder()
        inputs = self._inputs(encode, *(x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for x in self._states(batch)))
        values = self.critic.values(inputs).reshape(*batch.age.shape, -1)
        final_spent = (batch.spent[:-1] + batch.columns["cost"])[batch.ended]
        final_age = (batch.age[:-1] + batch.columns["length"])[batch.ended]
        final = self._inputs(encode, batch.final_obs, final_spent, final_age, batch.final_state)
        following, terminated = namespace(values).asarray(values[1:], copy=True), self._native(batch.terminated)
        following[self._native(batch.ended)] = self.critic.values(final)
        following[terminated] = 0
        if self.config.charge_falls:
            # Under a large multiplier, a runner would otherwise learn to fall so as to escape later costs.
            following[..., 1:][terminated] = values[..., 1:].mean((0, 1))
        if self.problem.risk.timed:
            # The critic has a clock, so a time-out is a true end. Reward beyond it would pay for overdrafts.
            following[self._native(batch.timed_out)] = 0
        return inputs[: batch.ended.size], values[:-1], following

    @staticmethod
    def _states(batch: Batch) -> tuple[np.ndarray, ...]:
        return batch.obs, batch.spent, batch.age, batch.state

    def _inputs(
        self, encode: Callable[..., Array], obs: np.ndarray, spent: np.ndarray, age: np.ndarray, state: np.ndarray
    ) -> Tensor:
        """The policy's inputs, and after them the critic's own: the memory, and a clock if the risk depends on it."""
        inputs, own = self._tensor(encode(obs, spent)), [state] if self.policy.state_size else []
        if self.problem.risk.timed:
            own.append(4 * np.minimum(age[:, None] / self.constraints[0].length, 2) - 2)
        return torch.cat([inputs, *(self._tensor(x).float() for x in own)], 1) if own else inputs

    def _signal(self, batch: Batch, constraint: Constraint) -> np.ndarray:
        """What the advantages of one risk are estimated from."""
        risk = constraint.risk
        charges = batch.columns[risk.column]
        if risk.exposure_column:
            # The gradient of a ratio. With the limit in the estimate's place, staying unsafe would look cheap.
            return charges - constraint.value * batch.columns[risk.exposure_column]
        cost = batch.columns["cost" if risk.part is None else f"cost_{risk.part}"]
        if (budget := budget_of(risk)) is not None and cost.max() > 0:
            # An overdraft is too rare to learn from alone, so each cost counts too, as a share of what it takes.
            return charges + self.config.shaping * cost / (budget + cost[cost > 0].mean())
        return charges

    def _samples(self, batch: Batch, inputs: Tensor, advantages: Tensor) -> Samples:
        recurrent = bool(self.policy.state_size)

        def rows(tensor: Tensor) -> Tensor:
            return tensor.transpose(0, 1) if recurrent else tensor.flatten(0, 1)

        allowed = batch.extras.get("action_mask")
        return Samples(
            rows(inputs.unflatten(0, batch.ended.shape)),
            None if allowed is None else rows(self._tensor(np.float32(MASKED) * ~allowed)),
            self._tensor(batch.state[0]) if recurrent else None,
            rows(self._tensor(batch.ended)) if recurrent else None,
            rows(self._tensor(batch.extras["sample"])),
            rows(advantages.unflatten(0, batch.ended.shape)),
        )

    def _native(self, array: np.ndarray) -> Array:
        return native(array, self.problem.device)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.problem.device)
