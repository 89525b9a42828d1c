"""The update of TRPO and its relatives: build a local model, take the config's step, and check it on the batch."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.actor_critic import ActorCritic, Samples
from flipsafe.algos.common.background import Background
from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.config import TrustRegionConfig
from flipsafe.algos.common.fisher import conjugate_gradient, fisher_product
from flipsafe.algos.common.lagrangian import Lagrangian
from flipsafe.algos.common.losses import lagrangian_advantage
from flipsafe.algos.common.minibatches import part_size, parts, take
from flipsafe.algos.common.multipliers import PID
from flipsafe.algos.common.steps import LocalModel
from flipsafe.policies.neural import NeuralPolicy

BACKTRACKS = 10
SHRINK = 0.8
SLOWING = 0.4  # the last share of training, in which the steps shrink linearly


class TrustRegionLearner(Algorithm):
    saved = ("actor_critic", "controllers", "lagrangians")

    def __init__(self, problem: Problem, config: TrustRegionConfig, rng: np.random.Generator) -> None:
        self.problem, self.config = problem, config
        self.actor_critic = ActorCritic(problem, config, rng)
        policy, constraints = self.actor_critic.policy, self.actor_critic.constraints
        self.actor, self.distribution, self.weights = policy.actor, policy.distribution, policy.parameters
        # The risks either are priced into the reward, or stay constraints of the step.
        priced = config.multiplier() is not None
        self.lagrangians = [Lagrangian(problem, constraints, config.multiplier)] if priced else []  # type: ignore[arg-type]
        self.constraints = [] if priced else constraints
        self.controllers = [PID(config.gain, config.integral_gain) for _ in self.constraints]
        self.background = Background(problem.threads, problem.device)

    def policy(self) -> NeuralPolicy:
        return self.actor_critic.policy.snapshot()

    def warning(self) -> str:
        return " ".join(filter(None, [x.warning() for x in self.lagrangians] + [c.warning() for c in self.constraints]))

    def update(self, batch: Batch, progress: float) -> Metrics:
        config, decisions = self.config, batch.ended.size
        samples, units, fit_critic, metrics = self.actor_critic.compute_advantages(batch, progress)
        for lagrangian in self.lagrangians:
            priced = lagrangian_advantage(*lagrangian.update(samples.by_decision(samples.advantages)))
            samples = samples._replace(advantages=samples.by_row(priced[:, None]))
            metrics |= lagrangian.metrics()

        row = decisions // len(samples.inputs)  # decisions in each
        pieces = [Samples(*part) for part in parts(samples, max(part_size(samples.inputs) // row, 1))]
        olds, sums = zip(*self.background.map(self._gradients, pieces), strict=True)
        gradients = torch.stack(sums).sum(0) / decisions

        ids = self.actor_critic.rng.permutation(len(samples.inputs))[: math.ceil(config.fisher_samples / row)]
        subset = self.actor(*take(samples.observed, torch.from_numpy(ids).to(samples.inputs.device)))
        product = fisher_product(self.weights, self.distribution, subset, config.damping)
        solve = partial(conjugate_gradient, product, steps=config.solver_steps)
        solved = torch.stack(self.background.map(solve, list(gradients)))
        plain, natural = (vectors.double().numpy(force=True) for vectors in (gradients, solved))

        # A step's length is the radius's root. It must vanish at the end, or noise decides where the risk ends.
        scale = self.actor_critic.lr_scale(progress)
        radius = config.kl * scale * min(scale / SLOWING, 1)
        reach = np.sqrt(2 * radius * np.maximum((plain * natural).sum(1)[1:], 0))
        model = LocalModel(plain[0], plain[1:], natural[0], natural[1:], self._gaps(units, reach), radius)
        proposal = config.step(model)
        step = self.weights.flat.new_tensor(proposal.step)
        accepted, kl, gain = self._search(list(zip(pieces, olds, strict=True)), step, model)
        fit_critic()  # last, so that it runs beside the next rollout

        for constraint, multiplier, gap, most in zip(
            self.constraints, proposal.multipliers, model.c, reach, strict=True
        ):
            metrics[constraint.tag("policy/multiplier")] = float(multiplier)
            metrics[constraint.tag("policy/gap")] = float(gap / most) if most else 0.0
        return metrics | {
            "policy/case": proposal.case,
            "policy/accepted": accepted,
            "policy/loss": -gain,
            "policy/radius": radius,
            "policy/kl": kl,
            "policy/entropy": float(self.distribution.entropy(torch.cat(olds)).mean()),
        }

    def _gradients(self, part: Samples) -> tuple[Tensor, Tensor]:
        """The distribution's parameters, and the summed gradients of the reward and risk surrogates."""
        parameters = self.actor(*part.observed)
        log_prob = self.distribution.log_prob(parameters, part.by_decision(part.sample))
        gradients = [self.weights.gradient(log_prob, own) for own in part.by_decision(part.advantages).T]
        return parameters.detach(), torch.stack(gradients)

    def _gaps(self, units: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Each constraint's gap per decision, the surrogate's unit. One step can close `reach` of it."""
        gaps, full = np.zeros(len(reach)), reach * self.config.full_gap
        for i, (controller, constraint) in enumerate(zip(self.controllers, self.constraints, strict=True)):
            gaps[i] = units[i] and units[i] * controller.update(constraint, 2 * full[i] / units[i])
            if constraint.gives_up(gaps[i] >= full[i]):
                controller.unwind()
        return gaps

    @torch.no_grad()
    def _changes(self, part_and_old: tuple[Samples, Tensor]) -> Tensor:
        """What the new weights do to the KL and to the surrogates, summed over a part."""
        (part, old), distribution = part_and_old, self.distribution
        new, sample = self.actor(*part.observed), part.by_decision(part.sample)
        change = (distribution.log_prob(new, sample) - distribution.log_prob(old, sample)).expm1()
        return torch.cat([distribution.kl(old, new).sum(0, keepdim=True), change @ part.by_decision(part.advantages)])

    def _search(
        self, pairs: list[tuple[Samples, Tensor]], step: Tensor, model: LocalModel
    ) -> tuple[float, float, float]:
        """Shrink the step until the batch confirms it, and take it. Returns the share taken, its KL and its gain."""
        flat, decisions = self.weights.flat, sum(len(old) for _, old in pairs)
        start, share = flat.clone(), 1.0
        for _ in range(BACKTRACKS):
            torch.add(start, step, alpha=share, out=flat)
            kl, gain, *risks = (torch.stack(self.background.map(self._changes, pairs)).sum(0) / decisions).tolist()
            # Each test is one that a NaN fails. Over a limit, reward may be given up.
            if kl <= model.d and (risks <= np.maximum(-model.c, 0)).all() and (gain >= 0 or (model.c > 0).any()):
                return share, kl, gain
            share *= min(0.97 * math.sqrt(model.d / kl), 0.95) if model.d < kl < math.inf else SHRINK
        flat.copy_(start)
        return 0.0, 0.0, 0.0
