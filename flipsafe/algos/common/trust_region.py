"""The update that CPO and PCPO share: build a local model, take its step, and check it on the batch."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.agent import Agent, Samples
from flipsafe.algos.common.background import Background
from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.fisher import conjugate_gradient, fisher_product
from flipsafe.algos.common.steps import LocalModel, Proposal
from flipsafe.algos.settings import TrustRegion
from flipsafe.models.network import gradient, parts
from flipsafe.policies.neural import NeuralPolicy

BACKTRACKS = 10
SHRINK = 0.8
SLACK = 0.35  # under a shield, the share of a step by which the risk signal may rise once the risk is at its aim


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
        self.background = Background(problem.threads)

    def policy(self) -> NeuralPolicy:
        return self.actor.policy()

    def update(self, batch: Batch, progress: float) -> Metrics:
        config, actor = self.config, self.actor
        samples, teach_critic, metrics = self.agent.digest(batch, progress)
        pieces = [Samples(*part) for part in parts(*samples)]
        olds, sums = zip(*self.background.map(self._gradients, pieces), strict=True)
        old, gradients = torch.cat(olds), list(torch.stack(sums).sum(0) / len(samples.inputs))

        ids = torch.from_numpy(self.agent.rng.permutation(len(old))[: config.fisher_samples])
        product = fisher_product(actor, samples.inputs[ids], samples.barred[ids], config.damping)
        natural = self.background.map(partial(conjugate_gradient, product, steps=config.solver_steps), gradients)
        g, b, natural_g, natural_b = (vector.double().numpy(force=True) for vector in (*gradients, *natural))
        radius = config.kl * self.agent.pace(progress)
        reach = math.sqrt(2 * radius * max(b @ natural_b, 0))
        # Under a shield the risk signal has no units, so the gap is a share of what a step can close.
        gap = (
            self._gap(reach)
            if "barrier_ratio" not in batch.extras
            else reach * (2 * self.agent.controller.nudge() - SLACK)
        )
        model = LocalModel(g, b, natural_g, natural_b, gap, radius)

        proposal = self.rule(model)
        accepted, kl = self._search(pieces, olds, actor.network.flat.new_tensor(proposal.step), model)
        teach_critic()  # last, so that it runs beside the next rollout
        return metrics | {
            "policy/case": proposal.case,
            "policy/multiplier": proposal.multiplier,
            "policy/gap": model.c / reach if reach else 0.0,
            "policy/accepted": accepted,
            "policy/kl": kl,
            "policy/entropy": float(actor.distribution.entropy(old).mean()),
        }

    def _gradients(self, part: Samples) -> tuple[Tensor, Tensor]:
        """The distribution's parameters, and the summed gradients of the reward and risk surrogates."""
        flat = self.actor.network.flat
        parameters = self.actor(part.inputs, part.barred)
        log_prob = self.actor.distribution.log_prob(parameters, part.choice)
        gradients = [gradient(log_prob, flat, own) for own in part.advantages.T]
        return parameters.detach(), torch.stack(gradients)

    def _gap(self, reach: float) -> float:
        """The constraint's gap per decision, the surrogate's unit. One step can close `reach` of it."""
        controller = self.agent.controller
        unit = controller.scale * controller.estimate.exposure_rate
        return unit * controller.steer(self.config.gain, self.config.integral_gain, most=2 * reach / unit)

    @torch.no_grad()
    def _changes(self, flat: Tensor, part_and_old: tuple[Samples, Tensor]) -> Tensor:
        """What new parameters do to the KL and to the two surrogates, summed over a part."""
        (part, old), distribution = part_and_old, self.actor.distribution
        new = self.actor(part.inputs, part.barred, flat)
        change = (distribution.log_prob(new, part.choice) - distribution.log_prob(old, part.choice)).expm1()
        return torch.cat([distribution.kl(old, new).sum(0, keepdim=True), change @ part.advantages])

    def _search(
        self, pieces: list[Samples], olds: Sequence[Tensor], step: Tensor, model: LocalModel
    ) -> tuple[float, float]:
        """Shrink the step until the batch confirms it, and take it. Returns the share taken and its KL."""
        current, pairs = self.actor.network.flat.detach(), list(zip(pieces, olds, strict=True))
        share = 1.0
        for _ in range(BACKTRACKS):
            flat = current + share * step
            sums = self.background.map(partial(self._changes, flat), pairs)
            kl, reward, risk = (torch.stack(sums).sum(0) / sum(map(len, olds))).tolist()
            # Each test is one that a NaN fails. Over the limit, reward may be given up.
            if kl <= model.d and risk <= max(-model.c, 0) and (reward >= 0 or model.c > 0):
                current.copy_(flat)
                return share, kl
            share *= min(0.97 * math.sqrt(model.d / kl), 0.95) if model.d < kl < math.inf else SHRINK
        return 0.0, 0.0
