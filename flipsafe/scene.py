"""A task seen from above: what tasks hand to plots and video."""

from typing import NamedTuple


class Shape(NamedTuple):
    """A disc or a rectangle on the floor, in metres and radians."""

    role: str  # robot, goal, hazard, vase, box, button, gremlin, pillar, wall or circle
    x: float
    y: float
    size: tuple[float, ...]  # (radius,) or (half length, half width)
    angle: float = 0.0


Scene = list[Shape]  # the robot comes first
