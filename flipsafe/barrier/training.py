"""Any algorithm under a barrier. The algorithm does not know it: it gets a mask, and rewards that have paid a price."""

from dataclasses import replace

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Batch, Metrics
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded

COLLAPSED = 0.9  # the share of states with no allowed action
PATIENCE = 0.05  # the share of training for which that may last
LAST_RESTART = 0.6  # after this much of training, a new barrier would not be ready
MEMORY = 0.95  # of the rewards' mean square, per batch
# A stricter threshold may not make a continuous shield safer, since its recovery actor can trip the gait. So between
# these shares of training, the algorithm takes over the risk that it would leave to calibration.
HAND_OVER = (0.55, 0.85)


class UnderShield(Algorithm):
    """In the theory B is 0 or minus infinity. In between it must count a little, or the policy hugs the edge."""

    saved: tuple[str, ...] = ("inner", "reward_square")

    def __init__(self, inner: Algorithm, wariness: float) -> None:
        self.inner, self.wariness, self.reward_square = inner, wariness, 0.0

    def bare_policy(self) -> NeuralPolicy:
        policy = self.inner.policy()
        assert isinstance(policy, NeuralPolicy)
        return policy

    def teach(self, batch: Batch, progress: float, tolerance: float) -> Metrics:
        """Calibration removes what the threshold lets through. The algorithm fights only a risk beyond `tolerance`."""
        if "action_mask" not in batch.extras:
            tolerance *= float(np.interp(progress, HAND_OVER, (1, 0)))
        reward, keep = batch.columns["return"], MEMORY * (self.reward_square > 0)
        self.reward_square = keep * self.reward_square + (1 - keep) * float(np.square(reward).mean())
        price = self.wariness * self.reward_square**0.5 * np.minimum(batch.extras["barrier_ratio"], 2)
        priced = replace(batch, columns=batch.columns | {"return": reward - price}, tolerance=tolerance)
        return self.inner.update(priced, progress) | {"barrier/interventions": float(batch.extras["intervened"].mean())}

    def warning(self) -> str:
        return self.inner.warning()


class KeptShield(UnderShield):
    """An algorithm under a saved shield, which stays as it is."""

    def __init__(self, inner: Algorithm, wariness: float, shield: Shielded) -> None:
        super().__init__(inner, wariness)
        self.shield = shield

    def policy(self) -> Shielded:
        return Shielded(self.bare_policy(), self.shield.barrier, self.shield.threshold, training=True)

    def update(self, batch: Batch, progress: float) -> Metrics:
        return self.teach(batch, progress, self.shield.threshold)


class Shielding(UnderShield):
    """An algorithm under a barrier that learns from the same batches."""

    saved = (*UnderShield.saved, "critic", "threshold", "explore", "cornered", "sound_at", "restarts")

    def __init__(self, inner: Algorithm, wariness: float, critic: BarrierCritic, threshold: float = 1.0) -> None:
        super().__init__(inner, wariness)
        self.critic = critic
        self.threshold = threshold
        self.explore = self.cornered = self.sound_at = 0.0
        self.restarts = 0

    def policy(self) -> Shielded:
        return Shielded(self.bare_policy(), self.critic.barrier(), self.threshold, self.explore, training=True)

    def update(self, batch: Batch, progress: float) -> Metrics:
        config = self.critic.config
        self._watch_for_collapse(batch, progress)
        # Slowly, since a policy that fought all the errors of a young barrier would learn to be timid.
        tolerance = config.threshold**progress
        metrics = self.critic.update(batch, 1 - progress) | self.teach(batch, progress, tolerance)
        # A barred action is never tried again, so the barrier gets to see damage before it bars much.
        closed = min(progress / config.anneal, 1) if config.anneal else 1
        self.threshold = min(self.threshold, config.threshold**closed)
        self.explore = config.explore * max(1 - progress / 0.9, 0)
        if "action_mask" in batch.extras:
            metrics["barrier/allowed"] = float(batch.extras["action_mask"].mean())
        return metrics | {
            "barrier/threshold": self.threshold,
            "barrier/cornered": self.cornered,
            "barrier/restarts": self.restarts,
        }

    def warning(self) -> str:
        if self.cornered < COLLAPSED:
            return super().warning()
        again = " A fresh barrier came to the same." if self.restarts else ""
        return (
            f"The barrier finds everything unsafe: in {self.cornered:.0%} of states it allows no action, so the "
            f"shield takes the safest.{again} Either damage cannot be avoided in this task, or the barrier collapsed."
        )

    def _watch_for_collapse(self, batch: Batch, progress: float) -> None:
        """The belief that everything is unsafe can feed on itself. Once, start over from optimism."""
        self.cornered = float((batch.extras["least_danger"][:, : batch.true_starts] > self.threshold).mean())
        if self.cornered < COLLAPSED:
            self.sound_at = progress
        elif progress - self.sound_at > PATIENCE and progress < LAST_RESTART and not self.restarts:
            self.critic.restart()
            self.restarts += 1
