"""Any algorithm under a barrier that learns from the same batches."""

from dataclasses import replace

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Batch, Metrics, Problem
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded

COLLAPSED = 0.9  # the share of states with no allowed action
PATIENCE = 0.05  # the share of training for which that may last
LAST_RESTART = 0.6  # after this much of training, a new barrier would not be ready
# The threshold keeps the limit. The policy only has to leave the barrier room, so it aims well under it, but weakly.
AIM_SHARE, MAX_MULTIPLIER = 0.15, 0.3


def under_shield(problem: Problem) -> Problem:
    return replace(problem, aim_share=AIM_SHARE, max_multiplier=MAX_MULTIPLIER)


def with_cost_signal(batch: Batch) -> Batch:
    """Under a shield damage is too rare to learn from, but the barrier rates every action."""
    return replace(batch, cost_signal=np.minimum(batch.extras["barrier_ratio"], 2))


class KeptShield(Algorithm):
    """An algorithm under a saved shield, which stays as it is."""

    saved = ("inner",)

    def __init__(self, inner: Algorithm, shield: Shielded) -> None:
        self.inner, self.shield = inner, shield

    def policy(self) -> Shielded:
        policy = self.inner.policy()
        assert isinstance(policy, NeuralPolicy)
        return Shielded(policy, self.shield.barrier, self.shield.threshold)

    def update(self, batch: Batch, progress: float) -> Metrics:
        interventions = float(batch.extras["intervened"].mean())
        return self.inner.update(with_cost_signal(batch), progress) | {"barrier/interventions": interventions}


class Shielding(Algorithm):
    saved = ("inner", "critic", "threshold", "explore", "cornered", "sound_at", "restarts")

    def __init__(self, inner: Algorithm, critic: BarrierCritic) -> None:
        self.inner, self.critic = inner, critic
        self.threshold = 1.0
        self.explore = self.cornered = self.sound_at = 0.0
        self.restarts = 0

    def policy(self) -> Shielded:
        policy = self.inner.policy()
        assert isinstance(policy, NeuralPolicy)
        return Shielded(policy, self.critic.barrier(), self.threshold, self.explore)

    def update(self, batch: Batch, progress: float) -> Metrics:
        config = self.critic.config
        self._watch_for_collapse(batch, progress)
        metrics = self.critic.update(batch, max(1 - progress, 0.05)) | self.inner.update(
            with_cost_signal(batch), progress
        )
        # A barred action is never tried again, so the barrier gets to see damage before it bars much.
        closed = min(progress / config.anneal, 1) if config.anneal else 1
        self.threshold = min(self.threshold, config.threshold**closed)
        self.explore = config.explore * max(1 - progress / 0.9, 0)
        return metrics | {
            "barrier/threshold": self.threshold,
            "barrier/interventions": float(batch.extras["intervened"].mean()),
            "barrier/allowed": float(batch.extras["action_mask"].mean()),
            "barrier/cornered": self.cornered,
            "barrier/restarts": self.restarts,
        }

    def warning(self) -> str:
        if self.cornered < COLLAPSED:
            return ""
        again = " A fresh barrier came to the same." if self.restarts else ""
        return (
            f"The barrier finds everything unsafe: in {self.cornered:.0%} of states it allows no action, so the "
            f"shield takes the safest.{again} Either damage cannot be avoided in this task, or the barrier collapsed."
        )

    def _watch_for_collapse(self, batch: Batch, progress: float) -> None:
        """The belief that everything is unsafe can feed on itself. Once, start over from optimism."""
        barrier = self.critic.barrier()
        obs, spent = batch.obs[::8].reshape(-1, batch.obs.shape[-1]), batch.spent[::8].ravel()
        self.cornered = float((barrier.danger(obs, barrier.left(spent)).min(1) > self.threshold).mean())
        if self.cornered < COLLAPSED:
            self.sound_at = progress
        elif progress - self.sound_at > PATIENCE and progress < LAST_RESTART and not self.restarts:
            self.critic.restart()
            self.restarts += 1
