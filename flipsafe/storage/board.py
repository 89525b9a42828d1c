"""TensorBoard event files, written directly: torch's writer would cost evaluation a second of imports."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

HEADLINE = ("episode/return", "episode/cost", "risk/estimate")


class Board:
    """One new event file, which takes the place of the folder's earlier ones of the same `name`."""

    def __init__(self, folder: Path, name: str) -> None:
        for old in folder.glob(f"events.out.tfevents.*.flipsafe-{name}"):
            old.unlink()
        path = folder / f"events.out.tfevents.{time.time_ns() // 1000}.flipsafe-{name}"
        self.writer = RecordWriter(path.open("wb"))
        self._write(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def scalars(self, values: Mapping[str, float], step: int, wall_time: float | None = None) -> None:
        self._add(
            Summary(value=[Summary.Value(tag=tag, simple_value=x) for tag, x in values.items()]),
            step,
            wall_time,
        )

    def image(self, tag: str, png: bytes, width: int, height: int, step: int = 0) -> None:
        image = Summary.Image(width=width, height=height, colorspace=4, encoded_image_string=png)
        self._add(Summary(value=[Summary.Value(tag=tag, image=image)]), step)

    def settings(self, values: Mapping[str, Any]) -> None:
        """Fill the HParams tab, in this run rather than in a second one."""
        plain = {key: x if isinstance(x, bool | int | float) else str(x) for key, x in values.items()}
        columns = [hparams.HParam(key) for key in plain]
        self._add(hparams.hparams_config_pb(columns, [hparams.Metric(tag) for tag in HEADLINE]), 0)
        self._add(hparams.hparams_pb(plain), 0)

    def close(self) -> None:
        self.writer.close()

    def _add(self, summary: Summary, step: int, wall_time: float | None = None) -> None:
        self._write(Event(wall_time=wall_time or time.time(), step=step, summary=summary))

    def _write(self, event: Event) -> None:
        self.writer.write(event.SerializeToString())
        self.writer.flush()
