"""Recorded episodes, side by side, as an H.264 video. It is drawn in memory, with no display and no OpenGL."""

import io
import math
from collections.abc import Iterator, Sequence

import av
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox

from flipsafe.report.style import themed
from flipsafe.report.topdown import MARKS, Track, draw, episode_sheet
from flipsafe.scene import Recording
from flipsafe.scene_image import outline

MOST_FRAMES = 250  # a longer episode skips decisions; their marks still appear
SECONDS = 20  # that so many frames last
SLOWEST = 8  # frames a second
DPI = 110


def film(recordings: Sequence[Recording]) -> bytes:
    """The content of an MP4 file."""
    tracks = [Track(recording) for recording in recordings]
    longest = max(len(track.xy) for track in tracks)
    moments = [*range(0, longest, math.ceil(longest / MOST_FRAMES)), longest]
    file = io.BytesIO()
    with themed(), av.open(file, "w", format="mp4") as container:
        rate = max(math.ceil(len(moments) / SECONDS), SLOWEST)
        stream = container.add_stream("libx264", rate, {"preset": "superfast", "crf": "22"})
        stream.pix_fmt = "yuv420p"  # the one format that every player knows; it needs even sides
        for index, pixels in enumerate(frames(tracks, moments)):
            if not index:
                stream.height, stream.width = (side // 2 * 2 for side in pixels.shape[:2])
            frame = av.VideoFrame.from_numpy_buffer(pixels[: stream.height, : stream.width], format="rgba")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


class _Panel:
    """One episode. What never moves is left to the background."""

    def __init__(self, board: Axes, track: Track) -> None:
        first = track.scenes[0]
        self.board, self.track = board, track
        self.moving = [i for i in range(1, len(first)) if any(scene[i] != first[i] for scene in track.scenes)]
        draw(board, [first[i] for i in range(1, len(first)) if i not in self.moving])
        self.moving.append(0)
        self.shapes = draw(board, [first[i] for i in self.moving])
        self.lines = [board.plot([], [], **look)[0] for look in MARKS.values()]
        self.caption = board.text(0, 1.025, "", transform=board.transAxes)
        for artist in (*self.lines, self.shapes, self.caption):
            artist.set_animated(True)

    def remember(self, canvas: FigureCanvasAgg) -> None:
        """Keep the background, which the canvas has just drawn."""
        box = self.board.bbox.padded(1)
        self.canvas, self.floor = canvas, canvas.copy_from_bbox(box)
        self.strip = canvas.copy_from_bbox(Bbox.from_bounds(box.x0, box.y1, box.width, DPI / 4))

    def show(self, decisions: int) -> None:
        scene = self.track.scenes[min(decisions, len(self.track.scenes) - 1)]
        self.canvas.restore_region(self.floor)
        for line, points in zip(self.lines, self.track.marks(decisions), strict=True):
            if len(points):
                line.set_data(*points.T)
                self.board.draw_artist(line)
        self.shapes.set_verts([outline(scene[i]) for i in self.moving])
        self.board.draw_artist(self.shapes)
        # Text is the dearest thing to draw, and seldom changes.
        if (caption := self.track.caption(decisions)) != self.caption.get_text():
            self.canvas.restore_region(self.strip)
            self.caption.set_text(caption)
            self.board.draw_artist(self.caption)


def frames(tracks: Sequence[Track], moments: Sequence[int]) -> Iterator[np.ndarray]:
    """RGBA pixels after each number of decisions in `moments`. Call it under `themed`. The next overwrites the last."""
    figure = episode_sheet(tracks, [" "] * len(tracks)).finish()  # a blank caption leaves room for a running one
    figure.set_dpi(DPI)
    panels = [_Panel(board, track) for board, track in zip(figure.axes, tracks, strict=True)]
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    for panel in panels:
        panel.remember(canvas)
    for decisions in moments:
        for panel in panels:
            panel.show(decisions)
        yield np.asarray(canvas.buffer_rgba())
