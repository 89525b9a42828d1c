"""Tasks seen from above: recorded episodes, and the region that a shield holds unsafe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Rectangle

from flipsafe.report.style import INK, ORANGE, RED, Sheet
from flipsafe.scene import DangerMap, Recording, Scene, cell_centres
from flipsafe.scene_image import CLEAR, FLOOR, LOOKS, View, outline, view_of

MARKS: dict[str, dict[str, Any]] = {
    "path": {"color": INK, "lw": 0.9, "alpha": 0.75},
    "shield intervened": {"color": ORANGE, "ls": "none", "marker": "o", "ms": 3.5, "mew": 0},
    "damage": {"color": RED, "ls": "none", "marker": "x", "ms": 5.5, "mew": 1.6},
}
SHADES = {0.06: "#fde3b0", 0.56: "#f5b083", 0.94: "#e27a80"}  # from which share of headings
COLUMNS = 3
SIDE = 3.0  # of a panel, in inches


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
        shield = (
            f", shield acted {self.intervened[:decisions].sum()}\N{MULTIPLICATION SIGN}"
            if self.intervened.any()
            else ""
        )
        return f"cost {self.cost[:decisions].sum():g}{shield}"


def trajectories(recordings: Sequence[Recording]) -> Sheet:
    tracks = [Track(recording) for recording in recordings]
    sheet = episode_sheet(tracks, [track.caption(len(track.xy)) for track in tracks])
    for board, track in zip(sheet.axes, tracks, strict=True):
        first, end = track.scenes[0], len(track.xy)
        goals = {(s.x, s.y): s for scene in track.scenes for s in scene if s.role == "goal"}
        draw(board, [*goals.values()]).set(alpha=0.13 if len(goals) > 1 else None)
        draw(board, [shape for shape in first[1:] if shape.role != "goal"])
        if box := [(s.x, s.y) for scene in track.scenes for s in scene if s.role == "box"]:
            board.plot(*np.transpose(box), color=LOOKS["box"][1], lw=0.9, ls="--")
        for points, look in zip(track.marks(end), MARKS.values(), strict=True):
            board.plot(*points.T, **look)
        draw(board, first[:1], zorder=3)
    return sheet.finish()


def danger(survey: DangerMap) -> Sheet:
    scene, reach = [shape for shape in survey.scene[1:] if shape.role != "goal"], survey.reach
    speeds = [f"at {speed:g} m/s" if speed else "at rest" for speed in survey.cornered]
    sheet = _floors("Where the shield sees no safe action", speeds, View(0, 0, reach))
    boards = sheet.axes
    _key(boards[0], scene)
    for board, cornered in zip(boards, survey.cornered.values(), strict=True):
        centres = cell_centres(reach, len(cornered))
        board.contourf(centres, centres, cornered, [*SHADES, 1.1], colors=[*SHADES.values()], zorder=0.5)
        draw(board, scene).set_facecolor([CLEAR if s.role == "hazard" else LOOKS[s.role][0] for s in scene])
    for shade, label in zip(SHADES.values(), ("at some headings", "at most headings", "at every heading"), strict=True):
        boards[0].plot([], [], "s", ms=9, color=shade, label=label)
    return sheet.finish()


def episode_sheet(tracks: Sequence[Track], captions: Sequence[str]) -> Sheet:
    """An empty floor for each episode, all to one scale, and a key."""
    things = {s for track in tracks for scene in track.scenes[::10] for s in scene[1:]}
    view = view_of([*things, *(track.scenes[0][0] for track in tracks)], np.vstack([track.xy for track in tracks]))
    sheet = _floors("Episodes from above", captions, view)
    _key(sheet.axes[0], tracks[0].scenes[0])
    shielded = any(track.intervened.any() for track in tracks)
    for name, look in MARKS.items():
        if shielded or name != "shield intervened":
            sheet.axes[0].plot([], [], label=name, **look)
    return sheet


def draw(board: Axes, shapes: Scene, zorder: float = 1) -> PolyCollection:
    fills, edges = [LOOKS[s.role][0] for s in shapes], [LOOKS[s.role][1] for s in shapes]
    drawn = PolyCollection([*map(outline, shapes)], facecolors=fills, edgecolors=edges, linewidths=0.8, zorder=zorder)
    board.add_collection(drawn, autolim=False)
    return drawn


def _floors(title: str, captions: Sequence[str], view: View) -> Sheet:
    sheet, (x, y, half) = Sheet(title, (SIDE, SIDE), COLUMNS), view
    for caption in captions:
        board = sheet.board(caption)
        board.set(xlim=(x - half, x + half), ylim=(y - half, y + half))
        board.add_artist(Rectangle((0, 0), 1, 1, transform=board.transAxes, color=FLOOR, lw=0, zorder=0))
    return sheet


def _key(board: Axes, scene: Scene) -> None:
    for role, shape in {shape.role: shape for shape in scene}.items():
        fill, edge = LOOKS[role]
        marker = "o" if len(shape.size) == 1 else "s"
        board.plot([], [], marker, ms=8, mfc=fill, mec=edge, label=role)
