"""Old transitions, kept for replay."""

import numpy as np

from flipsafe.state import Arrays, Stateful

MOST_BYTES = 2**30


class Reservoir(Stateful):
    """A uniform sample of all rows ever added, of at most `capacity` rows and 1 GiB. It grows as it fills.

    A shield soon stops the damage that its barrier learnt from. A ring buffer would then forget it.
    """

    saved = ("rows", "seen")

    def __init__(self, capacity: int, width: int, dtype: type = np.float16) -> None:
        self.capacity = max(min(capacity, MOST_BYTES // (width * np.dtype(dtype).itemsize)), 1)
        self.rows: np.ndarray = np.zeros((0, width), dtype)
        self.seen = 0

    def __len__(self) -> int:
        return min(self.seen, self.capacity)

    def add(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        numbers = self.seen + np.arange(len(rows))
        self.seen += len(rows)
        if len(self) > len(self.rows):
            room = np.zeros((min(2 * len(self), self.capacity), self.rows.shape[1]), self.rows.dtype)
            room[: len(self.rows)] = self.rows
            self.rows = room
        slots = np.where(numbers < self.capacity, numbers, rng.integers(numbers + 1))
        kept = slots < self.capacity
        self.rows[slots[kept]] = rows[kept]

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.rows.take(rng.integers(len(self), size=count), axis=0)

    def state_dict(self) -> Arrays:
        return {"rows": self.rows[: len(self)].copy(), "seen": np.array(self.seen)}
