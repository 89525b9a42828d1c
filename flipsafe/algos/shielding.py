"""Any algorithm under a barrier that learns from the same batches."""

from flipsafe.algos.barrier_critic import BarrierCritic
from flipsafe.algos.batch import Algorithm, Batch, Metrics
from flipsafe.algos.neural import NeuralPolicy
from flipsafe.algos.shield import Shielded


class Shielding(Algorithm):
    saved = ("inner", "critic", "threshold")

    def __init__(self, inner: Algorithm, critic: BarrierCritic) -> None:
        self.inner, self.critic = inner, critic
        self.threshold = 1.0

    def policy(self) -> Shielded:
        policy = self.inner.policy()
        assert isinstance(policy, NeuralPolicy)
        return Shielded(policy, self.critic.barrier(), self.threshold)

    def update(self, batch: Batch, progress: float) -> Metrics:
        assert batch.overruled is not None and batch.allowed is not None
        config = self.critic.config
        metrics = self.critic.update(batch, max(1 - progress, 0.05)) | self.inner.update(batch, progress)
        # A barred action is never tried again, so the barrier gets to see damage before it bars much.
        closed = min(progress / config.anneal, 1) if config.anneal else 1
        self.threshold = min(self.threshold, config.threshold**closed)
        return metrics | {
            "barrier/threshold": self.threshold,
            "barrier/interventions": float(batch.overruled.mean()),
            "barrier/allowed": float(batch.allowed.mean()),
        }
