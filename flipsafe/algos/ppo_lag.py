"""PPO on the Lagrangian, with a PID-controlled multiplier."""

import math

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.agent import Agent
from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.products import gradient_dtype
from flipsafe.algos.settings import PPOLag
from flipsafe.models.network import Adam, minibatches, parts
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.state import Arrays

LARGEST_MULTIPLIER = 50.0
NARROW = math.log(0.15)  # below this log standard deviation, bfloat16's rounding of a mean is too coarse


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """The mean of min(r A, clip(r, 1 - clip, 1 + clip) A), with r = exp(log_ratio)."""
    ratio = log_ratio.clamp(max=20).exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


class PPOLagrangian(Algorithm):
    saved = ("agent", "adam", "variance", "brake")

    def __init__(self, problem: Problem, config: PPOLag, rng: np.random.Generator) -> None:
        self.config, self.dtype = config, gradient_dtype(problem.device)
        self.agent = Agent(problem, config, rng)
        self.actor = self.agent.actor
        self.adam = Adam(self.actor.network.flat)
        self.variance = torch.zeros(2, device=problem.device)  # of the two advantages
        self.brake = 1.0  # the factor on the learning rate that keeps updates near `config.kl`

    def load_state_dict(self, arrays: Arrays) -> None:
        # A state saved by 0.1.0 has no brake.
        super().load_state_dict({"brake": np.array(1.0)} | arrays)

    def policy(self) -> NeuralPolicy:
        return self.actor.policy()

    def update(self, batch: Batch, progress: float) -> Metrics:
        config, actor, distribution = self.config, self.actor, self.actor.distribution
        assert config.lr and config.passes and config.settle and config.entropy is not None
        settled = progress > config.settle
        samples, teach_critic, metrics = self.agent.digest(batch, progress, settled)
        teach_critic()
        multiplier = max(self._steer() if "barrier_ratio" not in batch.extras else self.agent.controller.nudge(), 0.0)
        advantage = self._combine(samples.advantages, multiplier, settled)

        inputs = samples.inputs if (actor.network.extra() < NARROW).any() else samples.inputs.to(self.dtype)
        with torch.no_grad():
            old = torch.cat([actor(*part) for part in parts(inputs, samples.barred)])
            old_log_prob = distribution.log_prob(old, samples.choice)
        pace = self.agent.pace(progress)
        # By action dimension, or the bonus would outweigh the reward of a robot with many joints.
        bonus = config.entropy * self.agent.pace(progress / config.settle) / samples.choice[0].numel()
        columns = [inputs, samples.barred, samples.choice, old_log_prob, advantage]
        for x, barred, choice, before, gain in minibatches(columns, config.minibatch, config.passes, self.agent.rng):
            parameters = actor(x, barred)
            log_ratio = distribution.log_prob(parameters, choice) - before
            objective = clipped_surrogate(log_ratio, gain, config.clip)
            if bonus:
                objective = objective + bonus * distribution.entropy(parameters).mean()
            self.adam.descend(-objective, config.lr * pace * self.brake)

        # Actions are clipped, so the bonus could widen a Gaussian without end.
        actor.network.extra().detach().clamp_(max=math.log(max(config.initial_std, 1)))

        log_ratio = log_ratio.detach()
        kl = float((log_ratio.expm1() - log_ratio).mean())
        self._brake(kl, pace)
        return metrics | {
            "policy/multiplier": multiplier,
            "policy/kl": kl,
            "policy/clipped": float((log_ratio.expm1().abs() > config.clip).float().mean()),
            "policy/entropy": float(distribution.entropy(parameters.detach()).mean()),
        }

    def _brake(self, kl: float, pace: float) -> None:
        if self.config.kl:
            # Near the end it stays on, or it would undo the falling learning rate.
            release = 1.05 if pace > 0.25 else 1.0
            factor = float(np.clip((self.config.kl / max(kl, 1e-9)) ** 0.3, 0.7, release))
            self.brake = min(self.brake * factor, 1.0)

    def _steer(self) -> float:
        # The gains grow with the multiplier, whose effect on the policy levels off.
        config, controller = self.config, self.agent.controller
        boost = 1 + controller.integral
        return controller.steer(
            boost * config.gain,
            boost * config.integral_gain,
            LARGEST_MULTIPLIER,
            boost * config.derivative_gain,
        )

    def _combine(self, advantages: Tensor, multiplier: float, settled: bool) -> Tensor:
        """Reward less multiplier times risk. Each is in units of its usual spread, so the multiplier has none."""
        keep = 0.95 * (self.variance > 0)
        old, new = self.variance, keep * self.variance + (1 - keep) * advantages.square().mean(0)
        # A runner's fall widens the reward's spread. That would make risk too dear to catch the next fall.
        if not (settled and 0 < old[0] * new[1] < new[0] * old[1]):
            self.variance = new
        reward, risk = (advantages / self.variance.sqrt().clamp(min=1e-20)).unbind(1)
        combined = reward - multiplier * risk
        return combined / combined.square().mean().sqrt().clamp(min=1e-20)
