"""The update of PPO and its relatives: a few passes of Adam over a batch, on the loss that the config gives."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.actor_critic import ActorCritic, Samples
from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.lagrangian import Lagrangian
from flipsafe.algos.common.losses import Minibatch, lagrangian_advantage
from flipsafe.algos.common.minibatches import minibatches, parts
from flipsafe.algos.common.precision import gradient_dtype
from flipsafe.models.devices import Graphs
from flipsafe.models.distributions import Gaussian
from flipsafe.models.parameters import Optimizer
from flipsafe.policies.neural import NeuralPolicy

NARROW = math.log(0.15)  # below this log standard deviation, bfloat16's rounding of a mean is too coarse


class ProximalLearner(Algorithm):
    saved = ("actor_critic", "lagrangian", "optimizer", "kl_lr_scale")

    def __init__(self, problem: Problem, config: ProximalConfig, rng: np.random.Generator) -> None:
        self.config, self.dtype = config, gradient_dtype(problem.device, problem.model)
        self.actor_critic = ActorCritic(problem, config, rng)
        self.actor, self.distribution = self.actor_critic.policy.actor, self.actor_critic.policy.distribution
        self.lagrangian = Lagrangian(problem, self.actor_critic.constraints, config.multiplier)
        self.optimizer = Optimizer(self.actor_critic.policy.parameters)
        self.graphs = Graphs(problem.device, config.capturable and problem.model.capturable)
        self.kl_lr_scale = 1.0  # the factor on the learning rate that keeps updates near `config.kl`

    def policy(self) -> NeuralPolicy:
        return self.actor_critic.policy.snapshot()

    def warning(self) -> str:
        return self.lagrangian.warning()

    def update(self, batch: Batch, progress: float) -> Metrics:
        config, shared, distribution = self.config, self.actor_critic, self.distribution
        settled = progress > config.settle
        samples, units, fit_critic, metrics = shared.compute_advantages(batch, progress, settled)
        fit_critic()
        advantages, multipliers = self.lagrangian.update(samples.by_decision(samples.advantages), settled)
        gaps = advantages.new_tensor(units * [c.gap for c in shared.constraints]) / self.lagrangian.std[1:]
        if not (isinstance(distribution, Gaussian) and distribution.log_std.min() < NARROW):
            samples = samples._replace(inputs=samples.inputs.to(self.dtype))

        anchor = self._parameters(samples)
        log_prob = distribution.log_prob(anchor, samples.by_decision(samples.sample))
        # One tensor, since a minibatch takes about as long to gather from many columns as from one.
        columns = torch.column_stack([log_prob, lagrangian_advantage(advantages, multipliers), advantages])
        lr = config.lr * shared.lr_scale(progress) * self.kl_lr_scale
        # By action dimension, or the bonus would outweigh the reward of a robot with many joints.
        bonus = config.entropy * shared.lr_scale(progress / config.settle) / distribution.dimensions
        for index, phase in enumerate(config.phases()):
            anchor = self._parameters(samples) if index else anchor
            packed = samples._replace(advantages=samples.by_row(torch.cat([columns, anchor], 1)))
            fixed = phase, multipliers, gaps, lr, bonus if bonus and not index else None
            for part in minibatches(packed, config.minibatch, config.passes, shared.rng):
                loss, ratio, parameters = self.graphs.call(self._step, *fixed, *part)

        if isinstance(distribution, Gaussian):
            # Actions are clipped, so the bonus could widen a Gaussian without end.
            distribution.log_std.detach().clamp_(max=math.log(max(config.initial_std, 1)))
        kl = float((ratio - 1 - ratio.clamp(min=1e-30).log()).mean())
        self._follow_kl(kl, shared.lr_scale(progress))
        return metrics | self.lagrangian.metrics() | {
            "policy/loss": float(loss),
            "policy/lr": lr,
            "policy/kl": kl,
            "policy/clipped": float(((ratio - 1).abs() > config.clip).float().mean()),
            "policy/entropy": float(distribution.entropy(parameters).mean()),
        }  # fmt: skip

    @torch.no_grad()
    def _parameters(self, samples: Samples) -> Tensor:
        return torch.cat([self.actor(*part) for part in parts(samples.observed)])

    def _step(
        self,
        phase: Callable[[Minibatch], Tensor],
        multipliers: Tensor,
        gaps: Tensor,
        lr: float,
        bonus: float | None,
        *fields: Tensor | None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One step on a minibatch of `Samples`. Returns its loss, its ratios and the distribution's parameters."""
        part, distribution, risks = Samples._make(fields), self.distribution, 3 + len(multipliers)
        parameters, packed = self.actor(*part.observed), part.by_decision(part.advantages)
        log_ratio = distribution.log_prob(parameters, part.by_decision(part.sample)) - packed[:, 0]
        minibatch = Minibatch(
            ratio=log_ratio.clamp(max=20).exp(),
            advantage=packed[:, 1],
            reward_advantage=packed[:, 2],
            risk_advantages=packed[:, 3:risks],
            multipliers=multipliers,
            gaps=gaps,
            distribution=distribution,
            parameters=parameters,
            anchor=packed[:, risks:],
        )
        loss = phase(minibatch)
        self.optimizer.step(loss if bonus is None else loss - bonus * distribution.exploration(parameters), lr)
        return loss.detach(), minibatch.ratio.detach(), parameters.detach()

    def _follow_kl(self, kl: float, lr_scale: float) -> None:
        if self.config.kl:
            # Near the end the factor may not rise, or it would undo the falling learning rate.
            most = 1.05 if lr_scale > 0.25 else 1.0
            factor = float(np.clip((self.config.kl / max(kl, 1e-9)) ** 0.3, 0.7, most))
            self.kl_lr_scale = min(self.kl_lr_scale * factor, 1.0)
