"""The steps of CPO and PCPO, as pure functions of a local model with m constraints.

g and the rows of B are the ascent gradients of the reward and risk surrogates, c holds the constraints' gaps in B's
units, H is the Fisher matrix and d the KL radius. q = g'H^-1 g, r = B H^-1 g and S = B H^-1 B'.
"""

import math
from typing import NamedTuple

import numpy as np

TINY = 1e-300
RIDGE = 1e-12  # keeps the dual bounded where constraints repeat or oppose each other
FURTHEST = 1e6  # reward steps, beyond which the projection has stopped moving


class LocalModel(NamedTuple):
    g: np.ndarray  # (P,)
    b: np.ndarray  # (m, P)
    natural_g: np.ndarray  # H^-1 g
    natural_b: np.ndarray  # H^-1 b, for each row
    c: np.ndarray  # (m,)
    d: float

    def products(self) -> tuple[float, np.ndarray, np.ndarray]:
        # From both sides, since an iterative solver leaves them slightly apart.
        r, s = (self.natural_b @ self.g + self.b @ self.natural_g) / 2, self.b @ self.natural_b.T
        return float(self.g @ self.natural_g), r, (s + s.T) / 2


class Proposal(NamedTuple):
    step: np.ndarray
    case: int  # 1: the constraints are slack, 2: recovery, 3: the step ends on a constraint
    multipliers: np.ndarray  # the weight of each risk against reward in the step; 0 unless the case is 3


def _length(d: float, curvature: float) -> float:
    """The multiple of a natural gradient that reaches the radius; 0 for a zero gradient."""
    return math.sqrt(2 * d / curvature) if curvature > TINY else 0.0


def _projection(s: np.ndarray, overshoot: np.ndarray) -> np.ndarray:
    """The dual of a projection onto the constraints: the v >= 0 that minimises v'Sv / 2 - v'overshoot.

    A constraint whose gradient is zero cannot be helped, and gets 0.
    """
    diagonal = np.diag(s)
    scale = (diagonal > TINY) / np.sqrt(np.maximum(diagonal, TINY))
    overshoot = overshoot * scale
    if len(s) < 2:
        return np.maximum(overshoot, 0) * scale
    from scipy.optimize import nnls

    values, vectors = np.linalg.eigh(s * np.outer(scale, scale))
    roots = np.sqrt(np.maximum(values, RIDGE))
    return nnls(roots[:, None] * vectors.T, vectors.T @ overshoot / roots)[0] * scale


def cpo_step(model: LocalModel) -> Proposal:
    """Maximise g'x subject to c + Bx <= 0 and x'Hx / 2 <= d. If nothing is feasible, head for the constraints.

    By the KKT conditions the answer is x(t) = t H^-1 g - H^-1 B'v(t), the projection of t H^-1 g onto the constraints.
    Its length grows with t, so the t that reaches the radius is a root to find.
    """
    (q, r, s), c, d = model.products(), model.c, model.d
    a, none = _length(d, q), np.zeros(len(c))
    if not _projection(s, c + a * r).any():
        return Proposal(a * model.natural_g, 1, none)
    back = _projection(s, c)
    if back @ s @ back >= 2 * d:
        return Proposal(-_length(d, back @ s @ back) * back @ model.natural_b, 2, none)

    def beyond_radius(steps: float) -> float:
        t, v = steps * a, _projection(s, c + steps * a * r)
        return float(t * t * q - 2 * t * (r @ v) + v @ s @ v) / (2 * d) - 1

    from scipy.optimize import brentq

    steps = 1.0
    while steps < FURTHEST and beyond_radius(steps) < 0:
        steps *= 10
    t = a * (brentq(beyond_radius, 0, steps) if beyond_radius(steps) >= 0 else steps)
    v = _projection(s, c + t * r)
    return Proposal(t * model.natural_g - v @ model.natural_b, 3, v / t if t else none)


def pcpo_step(model: LocalModel, projection: str = "kl") -> Proposal:
    """Take the reward step, then the nearest point with c + Bx <= 0, in the metric H ("kl") or I ("l2")."""
    q, _, s = model.products()
    a = _length(model.d, q)
    step = a * model.natural_g
    directions, s = (model.natural_b, s) if projection == "kl" else (model.b, model.b @ model.b.T)
    v = _projection(s, model.c + model.b @ step)
    return Proposal(step - v @ directions, 3 if v.any() else 1, v / a if a else 0 * v)
