"""Tasks seen from above: recorded episodes, and the region that a shield holds unsafe."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from flipsafe.report.style import BLUE, FULL, GREEN, GREY, INK, ORANGE, PURPLE, RED, finish, sheet
from flipsafe.scene import DangerMap, Recording, Scene, Shape

FLOOR, CLEAR = "#f5f6f8", "#00000000"
LOOKS = {  # fill and edge
    "robot": (INK, "white"),
    "goal": (f"{GREEN}40", GREEN),
    "hazard": (f"{BLUE}38", BLUE),
    "vase": ("#bfe6ea", "#3f9aa5"),
    "box": ("#f0e442", "#8c6d31"),
    "button": ("#d9c3a5", "#8c6d31"),
    "gremlin": (f"{PURPLE}80", PURPLE),
    "pillar": ("#c4c8cf", GREY),
    "wall": (GREY, GREY),
    "circle": (CLEAR, GREEN),
}
MARKS: dict[str, dict[str, Any]] = {
    "path": {"color": INK, "lw": 0.9, "alpha": 0.75},
    "shield intervened": {"color": ORANGE, "ls": "none", "marker": "o", "ms": 3.5, "mew": 0},
    "damage": {"color": RED, "ls": "none", "marker": "x", "ms": 5.5, "mew": 1.6},
}
COLUMNS = 3
_TURN = np.linspace(0, 2 * np.pi, 40, endpoint=False)
DISC = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
DROP = np.vstack([[1.9, 0], DISC[6:-5]])  # a disc with a nose

Bounds = tuple[float, float, float]  # the centre of a square, and half its side


class Track:
    """A recording as arrays, a row per decision."""

    def __init__(self, recording: Recording) -> None:
        self.scenes = [frame.scene for frame in recording]
        self.xy = np.array([(scene[0].x, scene[0].y) for scene in self.scenes])
        self.cost = np.array([frame.cost for frame in recording])
        self.overruled = np.array([frame.overruled for frame in recording])

    def marks(self, decisions: int) -> list[np.ndarray]:
        """The points of each of `MARKS` after so many decisions. Damage stands where its decision led."""
        hurt = np.minimum(np.flatnonzero(self.cost[:decisions] > 0) + 1, len(self.xy) - 1)
        return [self.xy[: decisions + 1], self.xy[np.flatnonzero(self.overruled[:decisions])], self.xy[hurt]]

    def caption(self, decisions: int) -> str:
        shield = f", shield {self.overruled[:decisions].sum()}" if self.overruled.any() else ""
        return f"cost {self.cost[:decisions].sum():g}{shield}"


def trajectories(recordings: Sequence[Recording]) -> Figure:
    tracks = [Track(recording) for recording in recordings]
    boards = episode_boards("Episodes from above", tracks)
    for board, track in zip(boards, tracks, strict=True):
        first, end = track.scenes[0], len(track.xy)
        goals = {(s.x, s.y): s for scene in track.scenes for s in scene if s.role == "goal"}
        draw(board, [*goals.values(), *(shape for shape in first[1:] if shape.role != "goal")])
        if box := [(s.x, s.y) for scene in track.scenes for s in scene if s.role == "box"]:
            board.plot(*np.transpose(box), color=LOOKS["box"][1], lw=0.9, ls="--")
        for points, look in zip(track.marks(end), MARKS.values(), strict=True):
            board.plot(*points.T, **look)
        draw(board, first[:1], zorder=3)
        board.text(0, 1.02, track.caption(end), transform=board.transAxes)
    return finish(boards[0], 10)


def danger(survey: DangerMap) -> Figure:
    scene, reach = survey.scene[1:], survey.reach
    boards = _boards("Where the shield sees no safe action", len(survey.cornered), (0, 0, reach), footer=0.55)
    shades = LinearSegmentedColormap.from_list("danger", [FLOOR, "#f7c873", RED, "#7a1f2e"])
    for board, (speed, cornered) in zip(boards, survey.cornered.items(), strict=True):
        extent = (-reach, reach, -reach, reach)
        board.imshow(cornered, shades, vmin=0, vmax=1, extent=extent, origin="lower", interpolation="none", zorder=0.5)
        draw(board, scene).set_facecolor(CLEAR)
        board.text(0, 1.02, f"at {speed:g} m/s" if speed else "at rest", transform=board.transAxes)
    _key(boards[0], scene, filled=False)
    figure = finish(boards[0], 10)
    height = figure.get_figheight()
    scale = figure.add_axes((0.45, 0.3 / height, 0.25, 0.12 / height))
    scale.imshow([np.linspace(0, 1, 64)], shades, extent=(0, 1, 0, 1), aspect="auto", interpolation="none")
    scale.set_axis_off()
    figure.text(0.44, 0.31 / height, "share of headings with no action under the threshold:  0%", ha="right")
    figure.text(0.71, 0.31 / height, "100%")
    return figure


def episode_boards(title: str, tracks: Sequence[Track]) -> list[Axes]:
    """An empty floor for each episode, all to one scale, and a key."""
    things = {s for track in tracks for scene in track.scenes[::10] for s in scene[1:]}
    corners = [outline(s) if s.role != "wall" else [(s.x, s.y)] for s in things]
    points = np.vstack([*corners, *(track.xy for track in tracks)])
    low, high = points.min(0), points.max(0)
    x, y = (low + high) / 2
    boards = _boards(title, len(tracks), (x, y, 0.54 * (high - low).max()))
    _key(boards[0], tracks[0].scenes[0])
    for name, look in MARKS.items():
        if name == "damage" or (name != "path" and any(track.overruled.any() for track in tracks)):
            boards[0].plot([], [], label=name, **look)
    return boards


def draw(board: Axes, shapes: Scene, zorder: float = 1) -> PolyCollection:
    fills, edges = [LOOKS[s.role][0] for s in shapes], [LOOKS[s.role][1] for s in shapes]
    drawn = PolyCollection([*map(outline, shapes)], facecolors=fills, edgecolors=edges, linewidths=0.8, zorder=zorder)
    board.add_collection(drawn, autolim=False)
    return drawn


def outline(shape: Shape) -> np.ndarray:
    unit = DROP if shape.role == "robot" else DISC if len(shape.size) == 1 else SQUARE
    cos, sin = math.cos(shape.angle), math.sin(shape.angle)
    return unit * shape.size @ np.array([[cos, sin], [-sin, cos]]) + (shape.x, shape.y)


def _boards(title: str, count: int, bounds: Bounds, footer: float = 0.0) -> list[Axes]:
    gap, header, caption = 0.12, 0.66, 0.3
    side = (FULL - gap) / COLUMNS - gap
    height = header + math.ceil(count / COLUMNS) * (side + caption) + gap + footer
    figure = sheet(title, FULL, height)
    x, y, half = bounds
    for index in range(count):
        row, column = divmod(index, COLUMNS)
        left, bottom = gap + column * (side + gap), height - header - (row + 1) * (side + caption)
        board = figure.add_axes((left / FULL, bottom / height, side / FULL, side / height))
        board.set(xlim=(x - half, x + half), ylim=(y - half, y + half))
        board.set_title("", y=1)
        board.set_axis_off()
        board.add_artist(Rectangle((0, 0), 1, 1, transform=board.transAxes, color=FLOOR, lw=0, zorder=0))
    return figure.axes


def _key(board: Axes, scene: Scene, filled: bool = True) -> None:
    for role, shape in {shape.role: shape for shape in scene}.items():
        fill, edge = LOOKS[role]
        marker = "o" if len(shape.size) == 1 else "s"
        board.plot([], [], marker, ms=8, mfc=fill if filled else CLEAR, mec=edge, label=role)
