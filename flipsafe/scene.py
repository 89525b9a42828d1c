"""A task seen from above: what tasks hand to plots and video."""

from typing import NamedTuple

import numpy as np


class Shape(NamedTuple):
    """A disc or a rectangle on the floor, in metres and radians."""

    role: str  # robot, goal, hazard, vase, box, button, gremlin, pillar, wall or circle
    x: float
    y: float
    size: tuple[float, ...]  # (radius,) or (half length, half width)
    angle: float = 0.0


Scene = list[Shape]  # the robot comes first


class Frame(NamedTuple):
    """One decision of a recorded episode: the scene before it, and what it led to."""

    scene: Scene
    cost: float
    overruled: bool  # whether a shield changed the action


Recording = list[Frame]


class DangerMap(NamedTuple):
    """What a barrier makes of one layout, for a robot that moves forward at `speed`."""

    scene: Scene
    x: np.ndarray  # (W,)
    y: np.ndarray  # (H,)
    cornered: np.ndarray  # (H, W), the share of headings at which no action is allowed
    speed: float
