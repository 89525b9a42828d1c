"""The reward half of deep assured Q-learning. The shield adds the barrier B, so that Q = Q_reward + B."""

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.assured import Assured
from flipsafe.algos.common.advantages import gae
from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.algos.common.constraint import RiskMonitor
from flipsafe.algos.common.critic import Critic
from flipsafe.algos.common.minibatches import minibatches, parts
from flipsafe.algos.common.precision import gradient_dtype
from flipsafe.algos.common.trainable import TrainablePolicy, distribution_for
from flipsafe.errors import FlipsafeError
from flipsafe.models.devices import Graphs, native
from flipsafe.models.parameters import Optimizer
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.risk.measures import budget_of


class QLearner(Algorithm):
    """Q_reward(s, a) = V(s) + spread * A(s, a), learnt from Peng's Q(lambda) targets.

    The maximum in each target is over the allowed actions alone. The policy is a softmax of A, which cools.
    """

    saved = ("advantage", "critic", "optimizer", "monitor", "rng", "spread", "temperature")

    def __init__(self, problem: Problem, config: Assured, rng: np.random.Generator) -> None:
        self.problem, self.config = problem, config
        self.rng, critic_rng = rng.spawn(2)
        softmax = distribution_for(problem, 1.0)
        self.advantage = TrainablePolicy(problem, config.hidden, softmax, budget_of(problem.risk), self.rng)
        if self.advantage.state_size:
            raise FlipsafeError("algo=assured learns from single decisions, so it cannot use a model with memory.")
        self.critic = Critic(problem, config, problem.model, self.advantage.inputs, 1, critic_rng)
        self.optimizer = Optimizer(self.advantage.parameters)
        self.graphs = Graphs(problem.device, problem.model.capturable)
        self.monitor = RiskMonitor(problem)
        self.spread = 0.0  # the standard deviation of the targets around V
        self.temperature = config.temperature

    def policy(self) -> NeuralPolicy:
        policy = self.advantage.snapshot()
        # The snapshot's arrays are its own copy of the weights.
        for name, array in policy.network.state_dict().items():
            if name.startswith("head."):
                array /= self.temperature
        return policy

    def update(self, batch: Batch, progress: float) -> Metrics:
        config, device, statistics = self.config, self.problem.device, self.advantage.statistics
        metrics = self.monitor.update(batch)
        if not statistics.count:
            statistics.add(batch.obs)
        decisions, count = batch.ended.shape
        # The last decision only ends the targets: what is allowed after it is not known yet.
        rows = max(decisions - 1, 1) * count
        obs, spent = batch.obs[:-1].reshape(decisions * count, -1), batch.spent[:-1].ravel()
        inputs = torch.as_tensor(self.advantage.encoder()(obs, spent))
        statistics.add(batch.obs)

        baseline = native(self.critic.values(inputs), "cpu").reshape(decisions, count)
        best = baseline + self.spread * self._best(inputs, batch.extras["action_mask"]).reshape(decisions, count)
        targets = torch.from_numpy(self._targets(batch, best).ravel()[:rows]).to(device)
        residual = targets - torch.from_numpy(baseline.ravel()[:rows]).to(device)
        residual -= residual.mean()  # the lag of V, which is no advantage and would flatten the softmax
        keep = 0.95 * (self.spread > 0)
        self.spread = (keep * self.spread**2 + (1 - keep) * float(residual.square().mean())) ** 0.5

        lr_scale = max(1 - progress, 0.02)
        self.critic.fit(inputs[:rows], targets[:, None], lr_scale)
        taken = torch.from_numpy(batch.extras["sample"].ravel()[:rows, None]).to(device)
        columns = [inputs[:rows].to(gradient_dtype(device, self.problem.model)), taken, residual / (self.spread or 1)]
        for part in minibatches(columns, config.minibatch, config.passes, self.rng):
            loss = self.graphs.call(self._step, *part, config.lr * lr_scale)
        self.temperature = config.temperature * (config.final_temperature / config.temperature) ** progress
        return metrics | {
            "q/value": float(best.mean()),
            "q/loss": float(loss),
            "q/lr": config.lr * lr_scale,
            "q/temperature": self.temperature,
        }

    def _step(self, inputs: Tensor, action: Tensor, targets: Tensor, lr: float) -> Tensor:
        loss = torch.nn.functional.mse_loss(self.advantage.actor(inputs).gather(1, action)[:, 0], targets)
        self.optimizer.step(loss, lr)
        return loss.detach()

    @torch.no_grad()
    def _best(self, inputs: Tensor, allowed: np.ndarray) -> np.ndarray:
        advantages = torch.cat([self.advantage.actor(x) for (x,) in parts([inputs])]).numpy(force=True)
        return np.where(allowed.reshape(advantages.shape), advantages, -np.inf).max(1)

    def _targets(self, batch: Batch, best: np.ndarray) -> np.ndarray:
        """Where the next state's allowed actions are unknown, as after a time-out, the step's own state stands in."""
        following = np.where(batch.ended, best, np.vstack([best[1:], best[-1:]])) * ~batch.terminated
        discount, trace = (value**self.problem.repeat for value in (self.config.discount, self.config.trace))
        reward = batch.columns["return"].astype(np.float32)
        part = slice(max(len(best) - 1, 1))
        return best[part] + gae(reward[part], best[part], following[part], batch.ended[part], discount, trace)
