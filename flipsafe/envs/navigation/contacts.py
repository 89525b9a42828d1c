"""MuJoCo's soft contacts for a system of a few degrees of freedom, solved exactly.

The model is that of the Computation chapter of MuJoCo's manual, with its default softness and a friction
pyramid of ten edges: the acceleration minimises

    1/2 (a - a0)' M (a - a0) + 1/2 sum over edges of weight * min(0, J a - reference)^2.

The sizes are part of a problem's type, so that the loops over edges become a few vector instructions.
"""

import numpy as np

from flipsafe.envs.navigation.world import Vector, helper, vectorised

SLIDING, SPINNING, ROLLING = 1.0, 0.005, 0.0001  # friction
MOST_ITERATIONS = 12


def problem_type(dofs: int, contacts: int) -> np.dtype:
    edges = -(-10 * contacts // 32) * 32  # LLVM takes 32 at a time, and any remainder slowly
    return np.dtype(
        [
            ("jacobian", "f8", (dofs, edges)),
            ("weight", "f8", edges),  # 0 for edges of no contact
            ("reference", "f8", edges),
            ("active", "f8", edges),  # 1 where an edge pushes: the last solution is the next first guess
            ("scratch", "f8", edges),
            ("mass", "f8", (dofs, dofs)),
            ("force", "f8", dofs),  # M a0
            ("velocity", "f8", dofs),
            ("factor", "f8", (dofs + 1, dofs)),
            ("acceleration", "f8", dofs),
        ]
    )


def aligned(record: np.dtype) -> np.ndarray:
    """One record of zeros at the start of a cache line, so that no vector straddles two."""
    raw = np.zeros(record.itemsize + 64, np.uint8)
    return np.frombuffer(raw, record, 1, -raw.ctypes.data % 64)


@helper
def set_dof(problem: np.void, contact: int, dof: int, linear: Vector, angular: Vector) -> None:
    """How one degree of freedom moves and turns a contact: along its normal and then its two tangents."""
    row, first, normal = problem["jacobian"][dof], np.uint64(10 * contact), linear[0]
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
    x = min(depth / 0.001, 1.0)
    impedance = 0.9 + 0.05 * (2 * x * x if x < 0.5 else 1 - 2 * (1 - x) * (1 - x))
    weight = impedance / (4 * inverse_mass * (1 - impedance)) if depth > 0 else 0.0
    for edge in range(10 * contact, 10 * contact + 10):
        problem["weight"][np.uint64(edge)] = weight
        problem["reference"][np.uint64(edge)] = impedance * depth / (0.95 * 0.02) ** 2


@vectorised
def minimise(problem: np.void) -> None:
    """The acceleration that is best if the active edges, and no others, push."""
    jacobian, weighted, factor = problem["jacobian"], problem["scratch"], problem["factor"]
    dofs, edges = jacobian.shape
    # The normal equations: a lower triangle, with the right-hand side as one more row.
    for i in range(dofs):
        total = problem["force"][i]
        for edge in range(edges):
            weighted[edge] = problem["active"][edge] * problem["weight"][edge] * jacobian[i, edge]
            total += weighted[edge] * problem["reference"][edge]
        factor[dofs, i] = total
        for j in range(i + 1):
            total = problem["mass"][i, j]
            for edge in range(edges):
                total += weighted[edge] * jacobian[j, edge]
            factor[i, j] = total
    # Gaussian elimination, which leaves the inverse pivots on the diagonal.
    for k in range(dofs):
        inverse = factor[k, k] = 1 / factor[k, k]
        for j in range(k + 1, dofs):
            ratio = factor[j, k] * inverse
            for i in range(j, dofs + 1):
                factor[i, j] -= ratio * factor[i, k]
    for k in range(dofs - 1, -1, -1):
        total = factor[dofs, k]
        for i in range(k + 1, dofs):
            total -= factor[i, k] * problem["acceleration"][i]
        problem["acceleration"][k] = total * factor[k, k]


@vectorised
def solve(problem: np.void) -> bool:
    """Newton's method, until the same edges push twice running. Returns whether it got there."""
    jacobian, active = problem["jacobian"], problem["active"]
    dofs, edges = jacobian.shape
    for edge in range(edges):
        total = 0.0
        for i in range(dofs):
            total += jacobian[i, edge] * problem["velocity"][i]
        problem["reference"][edge] -= 2 / (0.95 * 0.02) * total
    for _ in range(MOST_ITERATIONS):
        minimise(problem)
        changed = 0.0
        for edge in range(edges):
            total = -problem["reference"][edge]
            for i in range(dofs):
                total += jacobian[i, edge] * problem["acceleration"][i]
            pushes = 1.0 if total < 0 else 0.0
            changed += abs(pushes - active[edge]) * problem["weight"][edge]
            active[edge] = pushes
        if changed == 0:
            return True
    return False
