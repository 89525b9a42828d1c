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
    intervened: bool  # whether a shield changed the action


Recording = list[Frame]


class DangerMap(NamedTuple):
    """What a shield makes of one layout, for a robot that coasts ahead with no budget left."""

    scene: Scene
    reach: float  # the map is the square from -reach to reach
    cornered: dict[float, np.ndarray]  # by speed: (y, x), the share of headings with no action under the threshold
    threshold: float
    weight: float  # of the shielded policy in its mixture


def cell_centres(reach: float, cells: int) -> np.ndarray:
    """Where the rows and columns of a `DangerMap` lie."""
    return (2 * np.arange(cells) + 1 - cells) * reach / cells
