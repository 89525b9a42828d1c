"""How a scene looks: the outline and colours of each thing, and a frame of pixels. Plots and video share them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from flipsafe.scene import Scene, Shape

FLOOR, CLEAR = "#f5f6f8", "#00000000"
LOOKS = {  # fill and edge
    "robot": ("#23272e", "#23272e"),
    "goal": ("#009e7340", "#009e73"),
    "hazard": ("#0072b238", "#0072b2"),
    "vase": ("#bfe6ea", "#3f9aa5"),
    "box": ("#f0e442", "#8c6d31"),
    "button": ("#d9c3a5", "#8c6d31"),
    "gremlin": ("#7b52ab80", "#7b52ab"),
    "pillar": ("#c4c8cf", "#8a8f98"),
    "wall": ("#8a8f98", "#8a8f98"),
    "circle": (CLEAR, "#009e73"),
}
STRAY = 0.3  # of the arena's width: a robot that goes further out leaves the picture, rather than shrink it
OVERSAMPLING = 2  # Pillow does not smooth edges, so a frame is drawn larger and then reduced

_TURN = np.linspace(0, 2 * np.pi, 40, endpoint=False)
DISC = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
DROP = np.vstack([[1.9, 0], DISC[6:-5]])  # a disc with a nose


class View(NamedTuple):
    """The square of floor that a picture shows, in metres."""

    x: float
    y: float
    half: float  # of its side


def view_of(shapes: Sequence[Shape], paths: np.ndarray | None = None) -> View:
    """A square around the shapes, widened for the points of `paths` that do not stray far from them."""
    arena = np.vstack([[(s.x, s.y)] if s.role == "wall" else outline(s) for s in shapes])
    points = arena if paths is None else np.vstack([arena, paths])
    room = STRAY * np.ptp(arena, 0).max()
    low, high = np.maximum(points.min(0), arena.min(0) - room), np.minimum(points.max(0), arena.max(0) + room)
    x, y = (low + high) / 2
    return View(x, y, 0.54 * (high - low).max())


def outline(shape: Shape) -> np.ndarray:
    """The corners of a shape on the floor, a row each."""
    unit = DROP if shape.role == "robot" else DISC if len(shape.size) == 1 else SQUARE
    cos, sin = math.cos(shape.angle), math.sin(shape.angle)
    return unit * shape.size @ np.array([[cos, sin], [-sin, cos]]) + (shape.x, shape.y)


def rgb_array(scene: Scene, view: View, size: int = 256) -> np.ndarray:
    """The scene from above as (size, size, 3) bytes, with x to the right and y up. It needs no display."""
    side = OVERSAMPLING * size
    image = Image.new("RGB", (side, side), FLOOR)
    pen = ImageDraw.Draw(image, "RGBA")
    for shape in [*scene[1:], scene[0]]:  # the robot lies on top
        fill, edge = LOOKS[shape.role]
        pixels = ((outline(shape) - (view.x, view.y)) / (view.half, -view.half) + 1) * side / 2
        corners = pixels.ravel().tolist()
        pen.polygon(corners, fill)
        pen.line(corners + corners[:2], edge, OVERSAMPLING)
    return np.array(image.reduce(OVERSAMPLING))
