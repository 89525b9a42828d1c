"""The policy as a torch module: from inputs to the parameters of an action distribution."""

from torch import Tensor, nn

from flipsafe.models.distributions import Distribution
from flipsafe.models.head import HeadedNetwork

MASKED = -1e4  # a logit that is never drawn; -inf would make 0 * -inf in the entropy and the KL


class Actor(nn.Module):
    def __init__(self, body: nn.Module, inputs: int, distribution: Distribution) -> None:
        super().__init__()
        self.network = HeadedNetwork(body, inputs, distribution.outputs)
        self.distribution = distribution

    def forward(
        self, inputs: Tensor, mask: Tensor | None = None, state: Tensor | None = None, ended: Tensor | None = None
    ) -> Tensor:
        """(B, P) parameters. `mask` is added to the logits: 0 where an action is allowed, else MASKED.

        A network with memory takes B sequences instead, from `state` (B, S) on. It gives their B * T rows in order.
        """
        outputs = self.network(inputs)[0] if ended is None else self.network.unroll(inputs, state, ended)
        return self.distribution(outputs if mask is None else outputs + mask).flatten(0, -2)
