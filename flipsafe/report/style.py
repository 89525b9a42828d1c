"""How plots look, and how they become bytes.

Every margin is fixed: a layout engine would draw each figure once more for each format.
"""

import io
from contextlib import AbstractContextManager
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e69f00", "#009e73", "#7b52ab"
GREY, RED, INK, RULE = "#8a8f98", "#d1495b", "#23272e", "#e6e8eb"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, "#56b4e9", "#8c6d31", INK)
HALF, FULL = 5.2, 10.6  # widths in inches
DPI = 150


class Picture(NamedTuple):
    png: bytes
    pdf: bytes
    width: int
    height: int


def themed() -> AbstractContextManager[None]:
    """Figures are built and drawn inside this context. It keeps a `$` in users' text from becoming maths."""
    return matplotlib.rc_context(
        {
            "text.parse_math": False,
            "text.usetex": False,
            "text.color": INK,
            "figure.autolayout": False,
            "figure.constrained_layout.use": False,
            "figure.facecolor": "white",
            "savefig.bbox": None,
            "font.size": 9.5,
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
            "legend.fontsize": 9,
            "legend.handlelength": 1.3,
            "legend.handletextpad": 0.5,
            "legend.columnspacing": 1.2,
            "legend.borderpad": 0,
            "legend.borderaxespad": 0,
        }
    )


def sheet(title: str, width: float, height: float) -> Figure:
    figure = Figure((width, height), DPI)
    figure.text(0.12 / width, 1 - 0.28 / height, title, size=11.5, weight="bold")
    return figure


def chart(title: str, x: str, y: str, width: float = HALF, height: float = 3.9, legend_rows: int = 1) -> Axes:
    """A figure with one pair of axes, and room for a legend under its title."""
    left, bottom, right, top = 0.85, 0.55, 0.25, 0.55 + 0.2 * legend_rows
    height += 0.2 * (legend_rows - 1)
    wide, high = width - left - right, height - bottom - top
    figure = sheet(title, width, height)
    axes = figure.add_axes((left / width, bottom / height, wide / width, high / height))
    axes.set_title("", y=1)  # a set place spares matplotlib a search for one
    for axis, label, place in ((axes.xaxis, x, (0.5, -0.3 / high)), (axes.yaxis, y, (-0.62 / wide, 0.5))):
        axis.set_label_text(label, color=INK)
        axis.set_label_coords(*place)
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter("{x:g}")
    axes.grid(axis="y", color=RULE)
    return axes


def finish(axes: Axes, columns: int = 6) -> Figure:
    """Put the legend of everything labelled under the title."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    width, height = figure.get_size_inches()
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        figure.legend(
            handles, labels, loc="upper left", bbox_to_anchor=(0.14 / width, 1 - 0.42 / height), ncols=columns
        )
    return figure


def render(figure: Figure) -> Picture:
    """One drawing serves both the page and TensorBoard, and a second makes the PDF."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    png, pdf, size = io.BytesIO(), io.BytesIO(), canvas.get_width_height()
    Image.frombuffer("RGBA", size, canvas.buffer_rgba()).convert("RGB").save(png, "png", compress_level=2)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(png.getvalue(), pdf.getvalue(), *size)
