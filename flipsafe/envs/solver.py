"""MuJoCo's soft constraints for a system of a few degrees of freedom, solved exactly.

The model is that of the Computation chapter of MuJoCo's manual. A joint limit is one edge, and a contact has
those of its friction pyramid. The acceleration minimises

    1/2 (a - a0)' M (a - a0) + 1/2 sum over edges of weight * min(0, J a - reference)^2.

The sizes are part of a problem's type, so that the loops over edges become a few vector instructions.
"""

import numpy as np

from flipsafe.envs.kernels import inlined, vectorised

MOST_ITERATIONS = 12


def problem_type(dofs: int, edges: int) -> np.dtype:
    if edges > 16:  # LLVM unrolls a shorter loop. Of a longer one it takes 32 at a time, and any remainder slowly
        edges = -(-edges // 32) * 32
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


@inlined
def impedance(depth: float, low: float, high: float, width: float) -> float:
    """How firmly a constraint holds at a depth, for a `solimp` of (low, high, width, 0.5, 2)."""
    x = min(depth / width, 1.0)
    return low + (high - low) * (2 * x * x if x < 0.5 else 1 - 2 * (1 - x) * (1 - x))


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
