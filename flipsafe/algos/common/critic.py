"""One network for the values of a state: that of reward, and that of each constraint."""

import numpy as np
import torch
from torch import Tensor

from flipsafe.algos.common.background import Background
from flipsafe.algos.common.batch import Problem
from flipsafe.algos.common.config import NetworkConfig
from flipsafe.algos.common.minibatches import minibatches, parts
from flipsafe.algos.common.precision import gradient_dtype
from flipsafe.models.config import InputSpec, ModelConfig
from flipsafe.models.devices import Graphs, native
from flipsafe.models.head import HeadedNetwork
from flipsafe.models.parameters import FlatParameters, Optimizer, seeded
from flipsafe.policies.arrays import Array
from flipsafe.state import Arrays, Stateful

MEMORY = 0.9  # of the targets' mean and standard deviation, per batch


class Critic(Stateful):
    """Learns standardised targets, so the units of reward and cost do not matter (van Hasselt's PopArt)."""

    saved = ("parameters", "optimizer", "rng", "mean", "std")

    def __init__(
        self,
        problem: Problem,
        config: NetworkConfig,
        model: ModelConfig,
        inputs: InputSpec,
        values: int,
        rng: np.random.Generator,
    ) -> None:
        self.config, self.rng, self.dtype = config, rng, gradient_dtype(problem.device, model)
        with seeded(rng):
            self.network = HeadedNetwork(model.build(inputs, config.hidden), inputs.size, values)
        self.parameters = FlatParameters(self.network, problem.device)
        self.optimizer = Optimizer(self.parameters)
        self.mean, self.std = torch.zeros(2, values, device=problem.device)
        self.device, self.background = problem.device, Background(problem.threads, problem.device)
        self.graphs = Graphs(problem.device, model.capturable)

    def values(self, inputs: Tensor) -> Array:
        self.background.wait()
        if not len(inputs):
            return native(np.empty((0, len(self.mean)), np.float32), self.device)
        outputs = torch.cat(self.background.map(self._outputs, parts([inputs])))
        return native(outputs * self.std + self.mean, self.device)

    @torch.no_grad()
    def _outputs(self, part: list[Tensor]) -> Tensor:
        return self.network(part[0])[0]

    def fit(self, inputs: Tensor, targets: Tensor, lr_scale: float) -> None:
        """Set it learning, on a second core if there is one."""
        self.background.start(lambda: self._fit(inputs, targets, lr_scale))

    def _fit(self, inputs: Tensor, targets: Tensor, lr_scale: float) -> None:
        self._rescale(targets)
        standard = (targets - self.mean) / torch.where(self.std > 0, self.std, 1)
        config = self.config
        for x, y in minibatches([inputs.to(self.dtype), standard], config.minibatch, config.critic_passes, self.rng):
            self.graphs.call(self._step, x, y, config.critic_lr * lr_scale)

    def _step(self, inputs: Tensor, targets: Tensor, lr: float) -> None:
        self.optimizer.step(torch.nn.functional.mse_loss(self.network(inputs)[0], targets), lr)

    @torch.no_grad()
    def _rescale(self, targets: Tensor) -> None:
        """Follow the targets' mean and standard deviation, and change the head so that no value changes."""
        keep = MEMORY * (self.std > 0)
        mean = keep * self.mean + (1 - keep) * targets.mean(0)
        std = (keep * self.std**2 + (1 - keep) * (targets - mean).square().mean(0)).sqrt()
        divisor, head = torch.where(std > 0, std, 1), self.network.head
        head.weight.mul_((self.std / divisor)[:, None])
        head.bias.copy_(torch.where(self.std > 0, (head.bias * self.std + self.mean - mean) / divisor, 0))
        self.mean.copy_(mean)
        self.std.copy_(std)

    def state_dict(self) -> Arrays:
        self.background.wait()
        return super().state_dict()
