"""Old transitions, kept for replay."""

import numpy as np

from flipsafe.state import Stateful


class Reservoir(Stateful):
    """A uniform sample of all rows ever added.

    A shield soon stops the damage that its barrier learnt from. A ring buffer would then forget it.
    """

    saved = ("rows", "seen")

    def __init__(self, capacity: int, width: int, dtype: type = np.float16) -> None:
        self.rows: np.ndarray = np.zeros((capacity, width), dtype)
        self.seen = 0

    def add(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        numbers = self.seen + np.arange(len(rows))
        slots = np.where(numbers < len(self.rows), numbers, rng.integers(numbers + 1))
        kept = slots < len(self.rows)
        self.rows[slots[kept]] = rows[kept]
        self.seen += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.rows.take(rng.integers(min(self.seen, len(self.rows)), size=count), axis=0)
