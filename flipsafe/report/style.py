"""How plots look, and how they become bytes.

A figure is a `Sheet`: a title, a legend and a grid of panels. Its PDF has all of these. A page takes only the panels as
images and sets the rest as text, so that they flow to fit a phone and no lettering shrinks. Every margin is worked out
here: a layout engine would draw each figure once more for each format.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox
from PIL import Image

from flipsafe.report.font import font_families

BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e69f00", "#009e73", "#7b52ab"
GREY, RED, INK, RULE = "#8a8f98", "#d1495b", "#23272e", "#e6e8eb"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, "#56b4e9", "#8c6d31", "#cc79a7", INK)  # red is kept for limits
DPI = 150
FONT = 10.5  # points
HANDLE = 1.8  # the length of a legend's sample, in ems
# In inches. A lone chart is as wide as it can be for its lettering to come out at 11 px on a phone.
CHART, PANEL = (4.6, 3.1), (3.2, 2.4)
LETTER, LINE, EDGE = 0.088, 0.22, 0.1


class Tile(NamedTuple):
    """A part of a figure, with its words."""

    text: str
    png: bytes
    width: int
    height: int


class Picture(NamedTuple):
    whole: Tile  # with the title
    pdf: bytes
    key: list[Tile]
    panels: list[Tile]
    lettering: float  # the height of the panels' font, in their pixels; 0 if they have no text


@contextmanager
def themed() -> Iterator[None]:
    """Figures are built and drawn inside this context. It keeps a `$` in users' text from becoming maths."""
    settings = matplotlib.rc_context(
        {
            "text.parse_math": False,
            "text.usetex": False,
            "text.color": INK,
            "figure.autolayout": False,
            "figure.constrained_layout.use": False,
            "figure.facecolor": "white",
            "savefig.bbox": None,
            "font.family": font_families(),
            "font.size": FONT,
            "pdf.fonttype": 42,  # TrueType: IEEE and AAAI refuse Type 3
            "axes.facecolor": "white",
            "axes.edgecolor": GREY,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "xtick.color": GREY,
            "ytick.color": GREY,
            "xtick.labelcolor": INK,
            "ytick.labelcolor": INK,
            "legend.frameon": False,
            "legend.fontsize": FONT,
            "legend.handlelength": HANDLE,
            "legend.handletextpad": 0.5,
            "legend.columnspacing": 1.2,
            "legend.borderpad": 0,
            "legend.borderaxespad": 0,
        }
    )
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in any script is still whole on the page
        yield


class Sheet(Figure):
    """Add panels with `chart` or `board`, draw on them, and call `finish`."""

    def __init__(self, title: str, cell: tuple[float, float] = CHART, columns: int = 1) -> None:
        super().__init__(cell, DPI)
        self.title, self.cell, self.columns = title, cell, columns
        self.captions: list[str] = []
        self.cells: list[Bbox] = []  # in inches, without the captions

    def chart(self, x: str, y: str, caption: str = "") -> Axes:
        axes = self._panel(caption)
        for axis, label in ((axes.xaxis, x), (axes.yaxis, y)):
            axis.set_label_text(label, color=INK)
            axis.set_major_locator(MaxNLocator(5 if self.cell == CHART else 4, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter("{x:g}")
        axes.grid(axis="y", color=RULE)
        return axes

    def board(self, caption: str) -> Axes:
        """A panel with no axes."""
        axes = self._panel(caption)
        axes.set_axis_off()
        return axes

    def finish(self) -> "Sheet":
        """Lay out the panels, and a legend of everything labelled on them."""
        columns = min(self.columns, len(self.axes))
        width = max(columns * self.cell[0], CHART[0])
        entries: dict[str, Artist] = {}
        for axes in self.axes:
            entries |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        self.labels = list(entries)
        labels = [_wrap(label, width - 0.6) for label in entries]
        longest = max((len(line) for label in labels for line in label.splitlines()), default=0)
        key_columns = max(int(width / (LETTER * longest + 0.5)), 1)
        key_lines = math.ceil(len(labels) / key_columns) + sum(label.count("\n") for label in labels)

        captions = [_wrap(caption, self.cell[0] - 2 * EDGE) for caption in self.captions]
        strip = max(LINE * (caption.count("\n") + 1) + EDGE if caption else 0 for caption in captions)
        rows = math.ceil(len(self.axes) / columns)
        height = rows * (self.cell[1] + strip) + LINE * key_lines + 0.45
        self.set_size_inches(width, height)
        inches = self.dpi_scale_trans
        self.text(EDGE, height - 0.26, self.title, size=FONT + 1.5, transform=inches)
        if entries:
            corner = (EDGE / width, 1 - 0.4 / height)
            self.legend(entries.values(), labels, loc="upper left", bbox_to_anchor=corner, ncols=key_columns)
        for index, (axes, caption) in enumerate(zip(self.axes, captions, strict=True)):
            row, column = divmod(index, columns)
            cell = Bbox.from_bounds(column * self.cell[0], (rows - 1 - row) * (self.cell[1] + strip), *self.cell)
            inner = _inside_labels(axes, cell) if axes.axison else cell.padded(-EDGE / 2)
            axes.set_position((inner.x0 / width, inner.y0 / height, inner.width / width, inner.height / height))
            self.cells.append(cell if axes.axison else inner)
            if caption.strip():
                self.text(cell.x0 + EDGE, cell.y1 + 0.05, caption, transform=inches)
        return self

    def _panel(self, caption: str) -> Axes:
        self.captions.append(caption)
        axes = self.add_axes((0.15, 0.17, 0.8, 0.8))
        axes.set_title("", y=1)  # a set place spares matplotlib a search for one
        return axes


def render(sheet: Sheet) -> Picture:
    """One drawing serves both the page and TensorBoard, and a second makes the PDF."""
    canvas = FigureCanvasAgg(sheet)
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")

    def cut(text: str, box: Bbox) -> Tile:
        left, top = round(box.x0), image.height - round(box.y1)
        return _tile(text, image.crop((left, top, left + round(box.width), top + round(box.height))))

    em, key = FONT * DPI / 72, []
    for label, text in zip(sheet.labels, sheet.legends[0].texts if sheet.legends else [], strict=True):
        words = text.get_window_extent()
        middle = (words.y0 + words.y1) / 2
        key.append(cut(label, Bbox.from_bounds(words.x0 - (HANDLE + 0.6) * em, middle - 0.7 * em, 2 * em, 1.4 * em)))
    boxes = [cell.transformed(sheet.dpi_scale_trans) for cell in sheet.cells]
    panels = [cut(caption, box) for caption, box in zip(sheet.captions, boxes, strict=True)]
    whole = _tile(sheet.title, image.reduce(2) if image.width > 1000 else image)
    return Picture(whole, saved(sheet, "pdf"), key, panels, em if sheet.axes[0].axison else 0)


def saved(figure: Figure, suffix: str) -> bytes:
    """The content of a PDF or PNG file. It holds no date, so the same figure gives the same bytes."""
    file = io.BytesIO()
    figure.savefig(file, format=suffix, dpi=DPI, metadata={"CreationDate": None})
    return file.getvalue()


def _inside_labels(axes: Axes, cell: Bbox) -> Bbox:
    """What is left of a cell for the data, once its longest tick and the axes' titles have room."""
    low, high = axes.get_ylim()
    ticks = [tick for tick in axes.yaxis.get_majorticklocs() if low <= tick <= high]
    gutter = LETTER * max(map(len, axes.yaxis.get_major_formatter().format_ticks(ticks)), default=0) + 0.2
    axes.xaxis.label.set_text(_wrap(axes.get_xlabel(), cell.width - 0.7))
    axes.yaxis.label.set_text(_wrap(axes.get_ylabel(), cell.height - 0.3))
    left, bottom = (0.18 * (label.count("\n") + 1) for label in (axes.get_ylabel(), axes.get_xlabel()))
    inner = Bbox.from_extents(cell.x0 + gutter + left + 0.04, cell.y0 + bottom + 0.34, cell.x1 - 0.25, cell.y1 - EDGE)
    axes.xaxis.set_label_coords(0.5, -0.3 / inner.height)
    axes.yaxis.set_label_coords(-gutter / inner.width, 0.47)
    return inner


def _wrap(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches / LETTER), max_lines=3, placeholder="…") or text


def _tile(text: str, image: Image.Image) -> Tile:
    png = io.BytesIO()
    image.save(png, "png", compress_level=1)
    return Tile(text, png.getvalue(), *image.size)
