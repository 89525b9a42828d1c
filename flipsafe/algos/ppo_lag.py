"""PPO on the Lagrangian, with a PID-controlled multiplier."""

import math

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.agent import Agent
from flipsafe.algos.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.network import Adam, minibatches, parts
from flipsafe.algos.neural import NeuralPolicy
from flipsafe.algos.products import gradient_dtype
from flipsafe.algos.settings import PPOLag

LARGEST_MULTIPLIER = 50.0


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """The mean of min(r A, clip(r, 1 - clip, 1 + clip) A), with r = exp(log_ratio)."""
    ratio = log_ratio.clamp(max=20).exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


class PPOLagrangian(Algorithm):
    saved = ("agent", "adam", "variance")

    def __init__(self, problem: Problem, config: PPOLag, rng: np.random.Generator) -> None:
        self.config, self.dtype = config, gradient_dtype(problem.device)
        self.agent = Agent(problem, config, rng)
        self.actor = self.agent.actor
        self.adam = Adam(self.actor.network.flat)
        self.variance = torch.zeros(2, device=problem.device)  # of the two advantages

    def policy(self) -> NeuralPolicy:
        return self.actor.policy()

    def update(self, batch: Batch, progress: float) -> Metrics:
        config, actor, distribution = self.config, self.actor, self.actor.distribution
        assert config.lr and config.passes and config.entropy is not None
        samples, teach_critic, metrics = self.agent.digest(batch, progress)
        teach_critic()
        multiplier = max(self._steer() if batch.strain is None else self.agent.controller.nudge(), 0.0)
        advantage = self._combine(samples.advantages, multiplier)

        inputs = samples.inputs.to(self.dtype)
        with torch.no_grad():
            old = torch.cat([actor(*part) for part in parts(inputs, samples.barred)])
            old_log_prob = distribution.log_prob(old, samples.choice)
        pace = self.agent.pace(progress)
        # By action dimension, or the bonus would outweigh the reward of a robot with many joints.
        bonus = config.entropy * pace / samples.choice[0].numel()
        columns = [inputs, samples.barred, samples.choice, old_log_prob, advantage]
        for x, barred, choice, before, gain in minibatches(columns, config.minibatch, config.passes, self.agent.rng):
            parameters = actor(x, barred)
            log_ratio = distribution.log_prob(parameters, choice) - before
            objective = clipped_surrogate(log_ratio, gain, config.clip)
            if bonus:
                objective = objective + bonus * distribution.entropy(parameters).mean()
            self.adam.descend(-objective, config.lr * pace)

        # Actions are clipped, so the bonus could widen a Gaussian without end.
        actor.network.extra().detach().clamp_(max=math.log(max(config.initial_std, 1)))

        log_ratio = log_ratio.detach()
        return metrics | {
            "policy/multiplier": multiplier,
            "policy/kl": float((log_ratio.expm1() - log_ratio).mean()),
            "policy/clipped": float((log_ratio.expm1().abs() > config.clip).float().mean()),
            "policy/entropy": float(distribution.entropy(parameters.detach()).mean()),
        }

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

    def _combine(self, advantages: Tensor, multiplier: float) -> Tensor:
        """Reward less multiplier times risk. Each is in units of its usual spread, so the multiplier has none."""
        keep = 0.95 * (self.variance > 0)
        self.variance = keep * self.variance + (1 - keep) * advantages.square().mean(0)
        reward, risk = (advantages / self.variance.sqrt().clamp(min=1e-20)).unbind(1)
        combined = reward - multiplier * risk
        return combined / combined.square().mean().sqrt().clamp(min=1e-20)
