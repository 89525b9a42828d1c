"""Tasks seen from above: recorded episodes, and the region that a shield holds unsafe."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from flipsafe.report.style import FULL, INK, ORANGE, RED, finish, sheet
from flipsafe.scene import DangerMap, Recording, Scene, cell_centres
from flipsafe.scene_image import CLEAR, FLOOR, LOOKS, View, outline, view_of

MARKS: dict[str, dict[str, Any]] = {
    "path": {"color": INK, "lw": 0.9, "alpha": 0.75},
    "shield intervened": {"color": ORANGE, "ls": "none", "marker": "o", "ms": 3.5, "mew": 0},
    "damage": {"color": RED, "ls": "none", "marker": "x", "ms": 5.5, "mew": 1.6},
}
SHADES = {0.06: "#fde3b0", 0.56: "#f5b083", 0.94: "#e27a80"}  # from which share of headings
COLUMNS = 3


class Track:
    """A recording as arrays, a row per decision."""

    def __init__(self, recording: Recording) -> None:
        self.scenes = [frame.scene for frame in recording]
        self.xy = np.array([(scene[0].x, scene[0].y) for scene in self.scenes])
        self.cost = np.array([frame.cost for frame in recording])
        self.intervened = np.array([frame.intervened for frame in recording])

    def marks(self, decisions: int) -> list[np.ndarray]:
        """The points of each of `MARKS` after so many decisions. Damage stands where its decision led."""
        hurt = np.minimum(np.flatnonzero(self.cost[:decisions] > 0) + 1, len(self.xy) - 1)
        return [self.xy[: decisions + 1], self.xy[np.flatnonzero(self.intervened[:decisions])], self.xy[hurt]]

    def caption(self, decisions: int) -> str:
        shield = f", shield {self.intervened[:decisions].sum()}" if self.intervened.any() else ""
        return f"cost {self.cost[:decisions].sum():g}{shield}"


def trajectories(recordings: Sequence[Recording]) -> Figure:
    tracks = [Track(recording) for recording in recordings]
    boards = episode_boards("Episodes from above", tracks)
    for board, track in zip(boards, tracks, strict=True):
        first, end = track.scenes[0], len(track.xy)
        goals = {(s.x, s.y): s for scene in track.scenes for s in scene if s.role == "goal"}
        draw(board, [*goals.values()]).set(alpha=0.13 if len(goals) > 1 else None)
        draw(board, [shape for shape in first[1:] if shape.role != "goal"])
        if box := [(s.x, s.y) for scene in track.scenes for s in scene if s.role == "box"]:
            board.plot(*np.transpose(box), color=LOOKS["box"][1], lw=0.9, ls="--")
        for points, look in zip(track.marks(end), MARKS.values(), strict=True):
            board.plot(*points.T, **look)
        draw(board, first[:1], zorder=3)
        board.text(0, 1.02, track.caption(end), transform=board.transAxes)
    return finish(boards[0], 10)


def danger(survey: DangerMap) -> Figure:
    scene, reach = [shape for shape in survey.scene[1:] if shape.role != "goal"], survey.reach
    boards = _boards("Where the shield sees no safe action", len(survey.cornered), View(0, 0, reach))
    _key(boards[0], scene)
    for board, (speed, cornered) in zip(boards, survey.cornered.items(), strict=True):
        centres = cell_centres(reach, len(cornered))
        board.contourf(centres, centres, cornered, [*SHADES, 1.1], colors=[*SHADES.values()], zorder=0.5)
        draw(board, scene).set_facecolor([CLEAR if s.role == "hazard" else LOOKS[s.role][0] for s in scene])
        board.text(0, 1.02, f"at {speed:g} m/s" if speed else "at rest", transform=board.transAxes)
    for shade, label in zip(SHADES.values(), ("at some headings", "at most headings", "at every heading"), strict=True):
        boards[0].plot([], [], "s", ms=9, color=shade, label=label)
    return finish(boards[0], 10)


def episode_boards(title: str, tracks: Sequence[Track]) -> list[Axes]:
    """An empty floor for each episode, all to one scale, and a key."""
    things = {s for track in tracks for scene in track.scenes[::10] for s in scene[1:]}
    view = view_of([*things, *(track.scenes[0][0] for track in tracks)], np.vstack([track.xy for track in tracks]))
    boards = _boards(title, len(tracks), view)
    _key(boards[0], tracks[0].scenes[0])
    shielded = any(track.intervened.any() for track in tracks)
    for name, look in MARKS.items():
        if shielded or name != "shield intervened":
            boards[0].plot([], [], label=name, **look)
    return boards


def draw(board: Axes, shapes: Scene, zorder: float = 1) -> PolyCollection:
    fills, edges = [LOOKS[s.role][0] for s in shapes], [LOOKS[s.role][1] for s in shapes]
    drawn = PolyCollection([*map(outline, shapes)], facecolors=fills, edgecolors=edges, linewidths=0.8, zorder=zorder)
    board.add_collection(drawn, autolim=False)
    return drawn


def _boards(title: str, count: int, view: View) -> list[Axes]:
    gap, header, caption = 0.12, 0.66, 0.3
    side = (FULL - gap) / COLUMNS - gap
    height = header + math.ceil(count / COLUMNS) * (side + caption) + gap
    figure = sheet(title, FULL, height)
    x, y, half = view
    for index in range(count):
        row, column = divmod(index, COLUMNS)
        left, bottom = gap + column * (side + gap), height - header - (row + 1) * (side + caption)
        board = figure.add_axes((left / FULL, bottom / height, side / FULL, side / height))
        board.set(xlim=(x - half, x + half), ylim=(y - half, y + half))
        board.set_title("", y=1)
        board.set_axis_off()
        board.add_artist(Rectangle((0, 0), 1, 1, transform=board.transAxes, color=FLOOR, lw=0, zorder=0))
    return figure.axes


def _key(board: Axes, scene: Scene) -> None:
    for role, shape in {shape.role: shape for shape in scene}.items():
        fill, edge = LOOKS[role]
        marker = "o" if len(shape.size) == 1 else "s"
        board.plot([], [], marker, ms=8, mfc=fill, mec=edge, label=role)
