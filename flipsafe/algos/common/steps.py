"""The steps of CPO and PCPO, as pure functions of a local model.

g and b are the ascent gradients of the reward and risk surrogates, c is the constraint's gap in b's units,
H is the Fisher matrix and d the KL radius. With q = g'H^-1 g, r = g'H^-1 b and s = b'H^-1 b:
"""

import math
from typing import NamedTuple

import numpy as np

TINY = 1e-300


class LocalModel(NamedTuple):
    g: np.ndarray
    b: np.ndarray
    natural_g: np.ndarray  # H^-1 g
    natural_b: np.ndarray  # H^-1 b
    c: float
    d: float

    def products(self) -> tuple[float, float, float]:
        # r from both sides, since an iterative solver leaves them slightly apart.
        r = (self.g @ self.natural_b + self.b @ self.natural_g) / 2
        return float(self.g @ self.natural_g), float(r), float(self.b @ self.natural_b)


class Proposal(NamedTuple):
    step: np.ndarray
    case: int  # 1: the constraint is slack, 2: recovery, 3: the step ends on the constraint
    multiplier: float  # the weight of risk against reward in the step; 0 unless the case is 3


def _length(d: float, curvature: float) -> float:
    """The multiple of a natural gradient that reaches the radius; 0 for a zero gradient."""
    return math.sqrt(2 * d / curvature) if curvature > TINY else 0.0


def cpo_step(model: LocalModel) -> Proposal:
    """Maximise g'x subject to c + b'x <= 0 and x'Hx / 2 <= d; if nothing is feasible, minimise b'x."""
    (q, r, s), c, d = model.products(), model.c, model.d
    a = _length(d, q)
    if c + a * r <= 0 or s <= TINY:
        return Proposal(a * model.natural_g, 1, 0.0)
    if c > 0 and c * c / s >= 2 * d:
        return Proposal(-_length(d, s) * model.natural_b, 2, 0.0)
    # Go to the constraint's plane, then along it with the radius that is left.
    across = q - r * r / s
    along = _length(max(d - c * c / (2 * s), 0.0), across) if across > 1e-12 * q else 0.0
    against = (c + along * r) / s
    return Proposal(along * model.natural_g - against * model.natural_b, 3, against / along if along else 0.0)


def pcpo_step(model: LocalModel, projection: str = "kl") -> Proposal:
    """Take the reward step, then the nearest point with c + b'x <= 0, in the metric H ("kl") or I ("l2")."""
    a = _length(model.d, model.products()[0])
    step = a * model.natural_g
    direction = model.natural_b if projection == "kl" else model.b
    overshoot, slope = model.c + float(model.b @ step), float(model.b @ direction)
    if overshoot <= 0 or slope <= TINY:
        return Proposal(step, 1, 0.0)
    against = overshoot / slope
    return Proposal(step - against * direction, 3, against / a if a else 0.0)
