"""Rules for the Lagrange multiplier: the weight of a constraint's risk against reward. It has no units."""

from flipsafe.algos.common.constraint import Constraint
from flipsafe.state import Stateful

LARGEST_MULTIPLIER = 50.0
NOISY = 0.8  # the `Constraint.noise` from which on the gains grow no faster than the multiplier
LARGEST_BOOST = 4.0


class Multiplier(Stateful):
    """Stays at `value`. A subclass changes it in `update`, and names in `saved` what it keeps between updates."""

    def __init__(self, value: float = 0.0) -> None:
        self.value = value

    def update(self, constraint: Constraint, most: float) -> float:
        """The multiplier for the next update. The caller clips it to [0, most]."""
        return self.value

    def unwind(self) -> None:
        """Forget what was summed while the limit was out of reach."""


class PID(Multiplier):
    """A PID controller on the gap (Stooke et al. 2020), whose integral part stays within [0, most]."""

    saved = ("integral", "last_gap")

    def __init__(self, gain: float, integral_gain: float, derivative_gain: float = 0.0) -> None:
        super().__init__()
        self.gain, self.integral_gain, self.derivative_gain = gain, integral_gain, derivative_gain
        self.integral = self.last_gap = 0.0

    def unwind(self) -> None:
        self.integral = 0.0

    def boost(self, constraint: Constraint) -> float:
        """A factor on all the gains."""
        return 1.0

    def update(self, constraint: Constraint, most: float) -> float:
        gap, boost = constraint.gap, self.boost(constraint)
        # Only the integral can take each batch's noise: it averages by itself.
        self.integral += boost * self.integral_gain * constraint.elapsed * constraint.latest_gap
        self.integral = min(max(self.integral, 0.0), most)
        rise, self.last_gap = max(gap - self.last_gap, 0.0), gap
        return self.integral + boost * (self.gain * gap + self.derivative_gain * rise)


class GrowingPID(PID):
    """Its gains grow with the multiplier, whose effect on the policy levels off. The surer the gap, the faster."""

    def boost(self, constraint: Constraint) -> float:
        return 1 + self.integral * min(max(NOISY / max(constraint.noise, 1e-9), 1), LARGEST_BOOST)
