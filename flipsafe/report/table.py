"""A table as text, which a page and the console each lay out in their own way."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from flipsafe.risk.bounds import Interval


class Cell(NamedTuple):
    text: str
    note: str = ""  # in small print under the text
    folders: Sequence[Path] = ()  # the text links to the first of these that has a page
    tag: str = ""  # such as "shielded"
    tone: str = ""  # good, unsure or bad


class Row(NamedTuple):
    cells: Sequence[Cell]
    chosen: bool = False


class Table(NamedTuple):
    header: Sequence[str]
    rows: list[Row]


def spread(interval: Interval, show: Callable[[float], str]) -> Cell:
    """A mean, with as much of its interval as is known."""
    mean, low, high = interval
    if not math.isfinite(mean):
        return Cell("")
    if low == high:  # as when all seeds agree, which is no proof that the next one would
        return Cell(show(mean))
    if math.isfinite(high):
        return Cell(show(mean), f"{show(low)} to {show(high)}" if math.isfinite(low) else f"at most {show(high)}")
    return Cell(show(mean), "no upper bound" if math.isfinite(low) else "")
