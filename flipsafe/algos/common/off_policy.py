"""The update of soft actor-critic: twin critics of state and action, learnt from a replay memory."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.constraint import Constraint
from flipsafe.algos.common.lagrangian import Lagrangian
from flipsafe.algos.common.precision import gradient_dtype
from flipsafe.algos.common.replay import RingBuffer, multi_step
from flipsafe.algos.common.trainable import TrainablePolicy
from flipsafe.algos.sac_lag import SACLag, actor_loss, cautious, soft_target
from flipsafe.errors import FlipsafeError
from flipsafe.models.devices import Graphs, native
from flipsafe.models.distributions import Categorical, SquashedGaussian
from flipsafe.models.head import HeadedNetwork
from flipsafe.models.parameters import FlatParameters, Optimizer, seeded
from flipsafe.policies.neural import LOG_STD_RANGE, NeuralPolicy
from flipsafe.risk.measures import budget_of

ACTOR_DELAY = 2  # critic steps for each of the actor's
ALPHA_RATE = 0.01  # of the log temperature, for each nat of entropy that is missing
ALPHA_RANGE = (1e-3, 10.0)


class SoftActorCritic(Algorithm):
    """With finite actions the critics give a value for each, and expectations over actions are exact."""

    saved = (
        "trainable", "actor_optimizer", "critics", "targets", "critic_optimizer", "constraints", "lagrangian", "memory",
        "alpha", "rng",
    )  # fmt: skip

    def __init__(self, problem: Problem, config: SACLag, rng: np.random.Generator) -> None:
        self.problem, self.config, self.rng = problem, config, rng
        self.dtype = gradient_dtype(problem.device, problem.model)
        self.choices = 0 if problem.action_set is None else len(problem.action_set)
        if not (self.choices or isinstance(problem.action_space, spaces.Box)):
            raise FlipsafeError(f"algo=sac_lag takes Box or Discrete actions, not {problem.action_space}.")
        self.width = 1 if self.choices else spaces.flatdim(problem.action_space)  # of a stored action
        distribution = Categorical(self.choices) if self.choices else SquashedGaussian(self.width, LOG_STD_RANGE)
        self.trainable = TrainablePolicy(problem, config.hidden, distribution, budget_of(problem.risk), rng)
        if self.trainable.state_size:
            raise FlipsafeError("algo=sac_lag replays single steps, so it cannot use a model with memory.")
        self.constraints = [Constraint(risk, problem, config.margin or 0.0) for risk in problem.risk.constraints()]
        self.lagrangian = Lagrangian(problem, self.constraints, config.multiplier)
        discounts = [config.discount, *(config.cost_discount for _ in self.constraints)]
        self.discounts = np.array(discounts, np.float32) ** problem.repeat

        inputs = self.trainable.inputs
        inputs = inputs._replace(size=inputs.size + (0 if self.choices else self.width))
        outputs = len(discounts) * max(self.choices, 1)
        with seeded(rng):
            bodies = [problem.model.build(inputs, config.hidden) for _ in range(2)]
            twins = nn.ModuleList(HeadedNetwork(body, inputs.size, outputs) for body in bodies)
        self.critics, self.targets = (FlatParameters(deepcopy(twins), problem.device) for _ in range(2))
        self.actor_optimizer, self.critic_optimizer = Optimizer(self.trainable.parameters), Optimizer(self.critics)
        state = spaces.flatdim(problem.observation_space) + 1  # with the cost so far
        self.columns = [state, state, self.width, len(discounts), len(discounts)]
        self.memory = RingBuffer(config.memory, sum(self.columns), np.float32)
        self.alpha = 0.05
        self.graphs = Graphs(problem.device, problem.model.capturable)

    def policy(self) -> NeuralPolicy:
        return replace(self.trainable.snapshot(), squash=not self.choices)

    def warning(self) -> str:
        return self.lagrangian.warning()

    def update(self, batch: Batch, progress: float) -> Metrics:
        config = self.config
        metrics: Metrics = {}
        for constraint in self.constraints:
            constraint.observe(batch, progress)
            metrics |= constraint.metrics()
        self.trainable.statistics.add(batch.obs)
        signals = np.stack([batch.columns[c] for c in ("return", *(c.risk.column for c in self.constraints))], 2)
        self.memory.add(self._transitions(batch, signals), self.rng)
        # The critics learn each signal in units of its own size, so that neither they nor the multipliers have any.
        _, multipliers = self.lagrangian.update(self._tensor(signals).flatten(0, 1))
        scale = self._tensor(np.sqrt(1 - self.discounts + 1e-3)) / self.lagrangian.std

        encode, lr = self.trainable.encoder(), config.lr * max(1 - progress, 0.05)
        count = ACTOR_DELAY * config.minibatch
        for _ in range(math.ceil(config.updates * batch.ended.size / ACTOR_DELAY)):
            rows = native(self.memory.sample(count, self.rng), self.problem.device)
            states = rows[:, : 2 * self.columns[0]].reshape(count, 2, -1)
            here, there = (self._tensor(encode(x[:, :-1], x[:, -1])) for x in (states[:, 0], states[:, 1]))
            rest = self._tensor(rows[:, 2 * self.columns[0] :])
            noise = self._noise(count), self._noise(config.minibatch)
            critic_loss, loss, entropy = self.graphs.call(
                self._step, here, there, rest, *noise, scale, multipliers, self.alpha, lr
            )
            self._follow_entropy(float(entropy), progress)
        return metrics | self.lagrangian.metrics() | {
            "critic/loss": float(critic_loss),
            "policy/loss": float(loss),
            "policy/lr": lr,
            "policy/alpha": self.alpha,
            "policy/entropy": float(entropy),
        }  # fmt: skip

    def _noise(self, count: int) -> Tensor | None:
        return None if self.choices else self._tensor(self.rng.standard_normal((count, self.width), np.float32))

    def _step(
        self,
        here: Tensor,
        there: Tensor,
        rest: Tensor,
        noise_there: Tensor | None,
        noise_here: Tensor | None,
        scale: Tensor,
        multipliers: Tensor,
        alpha: float,
        lr: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The critics' steps and then the actor's. Returns their losses and the entropy."""
        here, there = here.to(self.dtype), there.to(self.dtype)
        action, gained, carry = rest.split_with_sizes(self.columns[2:], 1)
        with torch.no_grad():
            targets = soft_target(gained * scale, carry, *self._expect(self.targets, there, noise_there), alpha)
        for x, a, y in zip(*(whole.chunk(ACTOR_DELAY) for whole in (here, action, targets)), strict=True):
            critic_loss = self._fit_critics(x, a, y, lr)
        values, entropy = self._expect(self.critics, here[: self.config.minibatch], noise_here)
        loss = actor_loss(values, entropy, multipliers, alpha)
        self.actor_optimizer.step(loss, lr)
        return critic_loss, loss.detach(), entropy.detach().mean()

    def _transitions(self, batch: Batch, signals: np.ndarray) -> np.ndarray:
        """Rows of a state, the state some decisions on, the action, the signals between, and the discounts left."""
        here = np.dstack([batch.obs[:-1], batch.spent[:-1]])
        after = np.dstack([batch.next_obs(), batch.spent[:-1] + batch.columns["cost"]])
        gained, carry, last = multi_step(signals, batch.ended, batch.terminated, self.discounts, self.config.lookahead)
        sample = batch.extras["sample"].reshape(*batch.ended.shape, -1)
        columns = [
            here,
            after[last, np.arange(last.shape[1])],
            sample if self.choices else np.tanh(sample),
            gained,
            carry,
        ]
        return np.concatenate(columns, 2, dtype=np.float32).reshape(batch.ended.size, -1)

    def _values(self, twins: FlatParameters, inputs: Tensor, action: Tensor | None) -> Tensor:
        """(2, B, 1 + m), or (2, B, K, 1 + m) for all of K actions."""
        if action is not None:
            inputs = torch.cat([inputs, action.to(inputs.dtype)], 1)
        values = torch.stack([critic(inputs)[0] for critic in twins.module])
        return values.unflatten(2, (self.choices, -1)) if self.choices else values

    def _expect(self, twins: FlatParameters, inputs: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """The (B, 1 + m) values and the (B,) entropy of the present policy; for a box, from one draw."""
        parameters, distribution = self.trainable.actor(inputs), self.trainable.distribution
        if isinstance(distribution, SquashedGaussian):
            assert noise is not None
            action, log_prob = distribution.rsample(parameters, noise)
            return cautious(self._values(twins, inputs, action)), -log_prob
        with torch.no_grad():
            values = cautious(self._values(twins, inputs, None))
        return (parameters.softmax(1)[..., None] * values).sum(1), distribution.entropy(parameters)

    def _fit_critics(self, inputs: Tensor, action: Tensor, targets: Tensor, lr: float) -> Tensor:
        values = self._values(self.critics, inputs, None if self.choices else action)
        if self.choices:
            values = values[:, torch.arange(len(inputs), device=inputs.device), action[:, 0].long()]
        loss = (values - targets).square().mean()
        self.critic_optimizer.step(loss, lr)
        self.targets.flat.lerp_(self.critics.flat, self.config.target_rate)
        return loss.detach()

    def _follow_entropy(self, entropy: float, progress: float) -> None:
        """Steer the temperature so that the entropy follows a target, which falls as training goes on."""
        target = 0.5 * (1 - progress) * math.log(self.choices) if self.choices else -progress * self.width
        self.alpha = float(np.clip(self.alpha * math.exp(ALPHA_RATE * (target - entropy)), *ALPHA_RANGE))

    def _tensor(self, array: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.problem.device)
