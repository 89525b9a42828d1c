"""An algorithm of your own: PPO-Lagrangian with a KL penalty in place of the clip, and a plain multiplier.

From this folder: flipsafe train algo=my_algorithm:KLLagrangian algo.beta=2
"""

from dataclasses import dataclass

from flipsafe.algos import Minibatch, Multiplier, ProximalConfig


class GradientAscent(Multiplier):
    saved = ("value",)  # what a resumed run needs

    def __init__(self, rate):
        super().__init__(0.0)
        self.rate = rate

    def update(self, constraint, most):
        # `gap` is how far the risk is over its aim, and `elapsed` the share of training since the last update.
        self.value = min(max(self.value + self.rate * constraint.elapsed * constraint.gap, 0.0), most)
        return self.value


@dataclass
class KLLagrangian(ProximalConfig):
    beta: float = 1.0  # each field is a key: algo.beta
    multiplier_rate: float = 20.0

    def multiplier(self):
        return GradientAscent(self.multiplier_rate)

    def loss(self, batch: Minibatch):
        return (self.beta * batch.kl() - batch.ratio * batch.advantage).mean()
