"""TensorBoard event files, written directly: torch's writer would cost evaluation a second of imports."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from flipsafe.storage.files import writing

PREFIX = "events.out.tfevents"


def run_name(folder: Path) -> str:
    """A run's name in tables: its path from the current folder, which differs for every run."""
    with suppress(ValueError):
        return str(folder.absolute().relative_to(Path.cwd()))
    return str(folder)


class Board:
    """One new event file. Earlier ones stay, since a TensorBoard that is reading one stalls if it disappears."""

    def __init__(self, folder: Path, name: str) -> None:
        # TensorBoard reads files in the order of their names, and another machine's clock may have been ahead.
        stamps = [int(found[1]) for path in folder.iterdir() if (found := re.match(rf"{PREFIX}\.(\d+)", path.name))]
        self.path = folder / f"{PREFIX}.{max(time.time_ns() // 1000, max(stamps, default=0) + 1)}.flipsafe-{name}"
        with writing(self.path):
            self.writer = RecordWriter(self.path.open("wb", buffering=0))
        self._write(Event(wall_time=time.time(), file_version="brain.Event:2"))

    @staticmethod
    def exists(folder: Path, name: str) -> bool:
        return any(folder.glob(f"{PREFIX}.*.flipsafe-{name}"))

    def restart(self, step: int) -> None:
        """Have TensorBoard forget what earlier files hold from `step` on."""
        for _ in range(2):  # it takes the first such mark that it meets in a run for the run's start
            self._write(Event(wall_time=time.time(), step=step, session_log=SessionLog(status=SessionLog.START)))

    def scalars(self, values: Mapping[str, float], step: int, wall_time: float | None = None) -> None:
        self._add(Summary(value=[Summary.Value(tag=tag, simple_value=x) for tag, x in values.items()]), step, wall_time)

    def image(self, tag: str, png: bytes, width: int, height: int, step: int = 0) -> None:
        image = Summary.Image(width=width, height=height, colorspace=4, encoded_image_string=png)
        self._add(Summary(value=[Summary.Value(tag=tag, image=image)]), step)

    def settings(self, values: Mapping[str, Any]) -> None:
        """Fill the HParams tab, and lay out a chart of each risk with its limit."""
        # No list of columns is written: TensorBoard would take one run's for all, and drop the others' keys.
        plain = {key: x if isinstance(x, bool | int | float) else str(x) for key, x in values.items() if x is not None}
        self._add(hparams.hparams_pb(plain, trial_id=run_name(self.path.parent)), 0)

        parts = [key.removeprefix("risk.limits.") for key in values if key.startswith("risk.limits.")]
        category = layout_pb2.Category(title="Risk against its limit")
        for part in parts or [""]:
            tag = f"^(risk/(estimate|aim|limit)|eval/risk){re.escape(part and f'_{part}')}$"
            category.chart.add(title=part or "risk", multiline=layout_pb2.MultilineChartContent(tag=[tag]))
        layout = make_tensor_proto(layout_pb2.Layout(category=[category]).SerializeToString())
        value = Summary.Value(
            tag=metadata.CONFIG_SUMMARY_TAG, tensor=layout, metadata=metadata.create_summary_metadata()
        )
        self._add(Summary(value=[value]), 0)

    def close(self) -> None:
        self.writer.close()

    def _add(self, summary: Summary, step: int, wall_time: float | None = None) -> None:
        self._write(Event(wall_time=wall_time or time.time(), step=step, summary=summary))

    def _write(self, event: Event) -> None:
        with writing(self.path):
            self.writer.write(event.SerializeToString())
