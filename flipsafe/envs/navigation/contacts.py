"""Contacts with the floor as the solver takes them: MuJoCo's default softness, and a pyramid of ten edges."""

import numpy as np

from flipsafe.envs.kernels import helper, vectorised
from flipsafe.envs.navigation.world import Vector
from flipsafe.envs.solver import impedance

SLIDING, SPINNING, ROLLING = 1.0, 0.005, 0.0001  # friction
EDGES = 10
DAMPING = 2 / (0.95 * 0.02)


@helper
def set_dof(problem: np.void, contact: int, dof: int, linear: Vector, angular: Vector) -> None:
    """How one degree of freedom moves and turns a contact: along its normal and then its two tangents."""
    row, first, normal = problem["jacobian"][dof], np.uint64(EDGES * contact), linear[0]
    slips = (
        SLIDING * linear[1],
        SLIDING * linear[2],
        SPINNING * angular[0],
        ROLLING * angular[1],
        ROLLING * angular[2],
    )
    for k in range(5):
        row[first + np.uint64(k)], row[first + np.uint64(5 + k)] = normal + slips[k], normal - slips[k]


@helper
def set_depth(problem: np.void, contact: int, depth: float, inverse_mass: float) -> None:
    """`inverse_mass` is the sum of the two bodies' `body_invweight0`. No depth means no contact."""
    firmness = impedance(depth, 0.9, 0.95, 0.001)
    weight = firmness / (4 * inverse_mass * (1 - firmness)) if depth > 0 else 0.0
    for edge in range(EDGES * contact, EDGES * (contact + 1)):
        problem["weight"][np.uint64(edge)] = weight
        problem["reference"][np.uint64(edge)] = firmness * depth / (0.95 * 0.02) ** 2


@vectorised
def damp(problem: np.void) -> None:
    """Take each edge's velocity into its reference, once the Jacobian and the depths are set."""
    jacobian = problem["jacobian"]
    dofs, edges = jacobian.shape
    for edge in range(edges):
        total = 0.0
        for i in range(dofs):
            total += jacobian[i, edge] * problem["velocity"][i]
        problem["reference"][edge] -= DAMPING * total
