"""A run's metrics, a row per update, in a CSV file and in TensorBoard."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flipsafe.storage.board import Board

METRICS = "metrics.csv"


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """The rows of a run's metrics.csv, without their empty cells."""
    with (folder / METRICS).open(encoding="utf-8-sig", newline="") as file:
        return [{key: float(x) for key, x in row.items() if key and x} for row in csv.DictReader(file)]


class MetricsLog:
    """Opens after the first `rows` rows: later ones are from work that was lost, and will be made again.

    The event file is rebuilt from those rows, so no reader sees a point twice.
    """

    def __init__(self, folder: Path, settings: Mapping[str, Any], rows: int) -> None:
        path = folder / METRICS
        self.file = path.open("a+", encoding="utf-8", newline="")
        self.file.seek(0)
        lines = [line for _, line in zip(range(rows + 1 if rows else 0), self.file, strict=False)]
        self.file.truncate(sum(len(line.encode()) for line in lines))
        self.rows = max(len(lines) - 1, 0)
        self.columns = next(csv.reader(lines), None)
        self.board = Board(folder, "metrics")
        self.board.settings(settings)
        for row in read_metrics(folder):
            self._plot(row)

    def add(self, row: Mapping[str, float | None]) -> None:
        """`row` has `steps`, `wall_time` and the metrics. One that has no value yet is None."""
        writer = csv.DictWriter(self.file, self.columns or list(row), extrasaction="ignore")
        if not self.columns:
            self.columns = list(row)
            writer.writeheader()
        writer.writerow({key: f"{x:.7g}" if isinstance(x, float) and "/" in key else x for key, x in row.items()})
        self.file.flush()
        self.rows += 1
        self._plot({key: x for key, x in row.items() if x is not None})

    def sync(self) -> None:
        os.fsync(self.file.fileno())

    def close(self) -> None:
        self.board.close()
        self.file.close()

    def _plot(self, row: Mapping[str, float]) -> None:
        scalars = {key: x for key, x in row.items() if "/" in key}
        self.board.scalars(scalars, int(row["steps"]), row["wall_time"])
