"""The one comparison of an episode's cost with a budget."""

from typing import TypeVar

Array = TypeVar("Array")  # NumPy or torch

# Costs are sums of rounded numbers. Added up in float32, as an ONNX caller may, 1,000 equal ones err by up to 3e-5.
TOLERANCE = 4e-5  # relative to the budget, so under a budget of 0 any cost counts


def overdrawn(spent: Array, budget: float) -> Array:
    """Whether the cost so far is over the budget."""
    return spent > budget * (1 + TOLERANCE)  # type: ignore[operator, return-value]
