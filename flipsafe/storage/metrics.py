"""A run's metrics, a row per update, in a CSV file and in TensorBoard."""

import csv
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from flipsafe.errors import FlipsafeError
from flipsafe.storage.board import Board
from flipsafe.storage.files import set_aside, write_bytes, writing

METRICS = "metrics.csv"
FIRST_COLUMNS = ("steps", "wall_time", "episode/return", "episode/cost")

Row = Mapping[str, float]


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """The rows of a run's metrics.csv, without their empty cells."""
    return _read(folder / METRICS)[1]


def _read(path: Path) -> tuple[list[str], list[dict[str, float]]]:
    """Takes the file as a spreadsheet saves it too, and leaves out a last row that was cut short."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    # Where numbers have a decimal comma, spreadsheets separate cells with semicolons.
    semicolons = text.partition(",")[0].partition("\n")[0].count(";") > 0
    reader = csv.reader(io.StringIO(text), delimiter=";" if semicolons else ",")
    columns: list[str] = []
    rows = []
    try:
        columns, *lines = [*reader] or [[]]
        if lines and not text.endswith("\n") and (len(lines[-1]) < len(columns) or lines[-1][-1].endswith(("e", "-"))):
            lines.pop()
        if "\n" in text and "steps" not in columns:
            raise ValueError("it has no column 'steps'")
        for line in lines:
            # Other columns, and rows without steps, are a reader's own notes and sums.
            cells = {key: x for key, x in zip(columns, line, strict=False) if x and _is_ours(key)}
            if "steps" in cells:
                rows.append({key: float(x.replace(",", ".") if semicolons else x) for key, x in cells.items()})
    except (ValueError, csv.Error) as error:
        raise FlipsafeError(f"{path} cannot be read: {error}. Mend it, or move it away to go on without it.") from None
    return [key for key in columns if _is_ours(key)] if rows else [], rows


class MetricsLog:
    """Opens after the row of `steps`: later ones are from work that was lost, and will be made again."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], steps: int) -> None:
        self.path = folder / METRICS
        columns, rows = _read(self.path) if self.path.exists() else ([], [])
        if self.path.exists() and not (steps and self.path.read_bytes().startswith(_table(columns, rows))) and rows:
            set_aside(folder, "metrics", [], leave=[METRICS])  # as it was edited, or since none of it will be left
        rows = sorted((row for row in rows if row["steps"] <= steps), key=lambda row: row["steps"])
        self.columns = list(dict.fromkeys([*FIRST_COLUMNS, *columns]))
        write_bytes(self.path, _table(self.columns, rows) if rows else b"")
        self.empty = not rows
        replay = not Board.exists(folder, "metrics")
        self.board = Board(folder, "metrics")
        self.board.restart(0 if replay or not steps else steps + 1)
        self.board.settings(settings)
        for row in rows if replay else ():
            self._plot(row)

    def add(self, row: Row) -> None:
        """`row` has `steps`, `wall_time` and those metrics that have a value. A new one adds a column."""
        if self.empty or row.keys() - self.columns:
            self.columns, self.empty = list(dict.fromkeys([*self.columns, *row])), False
            write_bytes(self.path, _table(self.columns, [*_read(self.path)[1], row]))
        else:
            with writing(self.path), self.path.open("ab") as file:
                file.write(_lines([_cells(self.columns, row)]))
        self._plot(row)

    def sync(self) -> None:
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self.board.close()

    def _plot(self, row: Row) -> None:
        scalars = {key: x for key, x in row.items() if "/" in key}
        self.board.scalars(scalars, int(row["steps"]), row.get("wall_time"))


def _is_ours(column: str) -> bool:
    return "/" in column or column in FIRST_COLUMNS


def _cells(columns: list[str], row: Row) -> list[str]:
    exact = {"steps": lambda x: str(int(x)), "wall_time": str}
    return [exact.get(key, "{:.7g}".format)(row[key]) if key in row else "" for key in columns]


def _table(columns: list[str], rows: Iterable[Row]) -> bytes:
    return _lines([columns, *(_cells(columns, row) for row in rows)])


def _lines(lines: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue().encode()
