"""The update that CPO and PCPO share: build a local model, take its step, and check it on the batch."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.agent import Agent, Samples
from flipsafe.algos.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.fisher import conjugate_gradient, fisher_product
from flipsafe.algos.neural import NeuralPolicy
from flipsafe.algos.settings import TrustRegion
from flipsafe.algos.steps import LocalModel, Proposal

BACKTRACKS = 10
SHRINK = 0.8


class TrustRegionUpdate(Algorithm):
    saved = ("agent",)

    def __init__(
        self,
        problem: Problem,
        config: TrustRegion,
        rng: np.random.Generator,
        rule: Callable[[LocalModel], Proposal],
    ) -> None:
        self.config, self.rule = config, rule
        self.agent = Agent(problem, config, rng)
        self.actor = self.agent.actor

    def policy(self) -> NeuralPolicy:
        return self.actor.policy()

    def update(self, batch: Batch, progress: float) -> Metrics:
        config, actor = self.config, self.actor
        samples, metrics = self.agent.digest(batch, progress)
        old, gradients = self._gradients(samples)

        ids = torch.from_numpy(self.agent.rng.permutation(len(old))[: config.fisher_samples])
        product = fisher_product(actor, samples.inputs[ids], samples.barred[ids], config.damping)
        natural = [conjugate_gradient(product, gradient, config.solver_steps) for gradient in gradients]
        g, b, natural_g, natural_b = (vector.double().numpy(force=True) for vector in (*gradients, *natural))
        radius = config.kl * self.agent.pace(progress)
        reach = math.sqrt(2 * radius * max(b @ natural_b, 0))
        model = LocalModel(g, b, natural_g, natural_b, self._gap(reach), radius)

        proposal = self.rule(model)
        accepted, kl = self._search(samples, old, actor.network.flat.new_tensor(proposal.step), model)
        return metrics | {
            "policy/case": proposal.case,
            "policy/multiplier": proposal.multiplier,
            "policy/gap": model.c / reach if reach else 0.0,
            "policy/accepted": accepted,
            "policy/kl": kl,
            "policy/entropy": float(actor.distribution.entropy(old).mean()),
        }

    def _gradients(self, samples: Samples) -> tuple[Tensor, Tensor]:
        """The distribution's parameters, and the gradients of the reward and risk surrogates."""
        flat = self.actor.network.flat
        gradients = flat.new_zeros(2, len(flat))
        old = []
        # In parts that stay in the CPU's cache.
        for inputs, barred, choice, advantages in zip(*(column.split(2048) for column in samples), strict=True):
            parameters = self.actor(inputs, barred)
            log_prob = self.actor.distribution.log_prob(parameters, choice)
            for gradient, advantage in zip(gradients, advantages.unbind(1), strict=True):
                gradient += torch.autograd.grad(log_prob, flat, advantage, retain_graph=True)[0]
            old.append(parameters.detach())
        return torch.cat(old), gradients / len(samples.inputs)

    def _gap(self, reach: float) -> float:
        """The constraint's gap per decision, the surrogate's unit. One step can close `reach` of it."""
        controller = self.agent.controller
        unit = controller.scale * controller.estimate.exposure_rate
        return unit * controller.steer(self.config.gain, self.config.integral_gain, most=2 * reach / unit)

    @torch.no_grad()
    def _search(self, samples: Samples, old: Tensor, step: Tensor, model: LocalModel) -> tuple[float, float]:
        """Shrink the step until the batch confirms it, and take it. Returns the share taken and its KL."""
        actor, distribution = self.actor, self.actor.distribution
        old_log_prob = distribution.log_prob(old, samples.choice)
        share = 1.0
        for _ in range(BACKTRACKS):
            flat = actor.network.flat + share * step
            parts = zip(samples.inputs.split(2048), samples.barred.split(2048), strict=True)
            new = torch.cat([actor(inputs, barred, flat) for inputs, barred in parts])
            kl = float(distribution.kl(old, new).mean())
            change = (distribution.log_prob(new, samples.choice) - old_log_prob).expm1()
            reward, risk = (change @ samples.advantages / len(change)).tolist()
            # Each test is one that a NaN fails. Over the limit, reward may be given up.
            if kl <= model.d and risk <= max(-model.c, 0) and (reward >= 0 or model.c > 0):
                actor.network.flat.copy_(flat)
                return share, kl
            share *= min(0.97 * math.sqrt(model.d / kl), 0.95) if model.d < kl < math.inf else SHRINK
        return 0.0, 0.0
