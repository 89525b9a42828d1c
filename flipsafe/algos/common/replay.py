"""Old transitions, kept for replay."""

import numpy as np

from flipsafe.state import Arrays, Stateful

MOST_BYTES = 2**30


class RingBuffer(Stateful):
    """The latest rows: at most `capacity` of them, and 1 GiB. It grows as it fills."""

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
        slots = self._slots(numbers, rng)
        kept = slots < self.capacity
        self.rows[slots[kept]] = rows[kept]

    def _slots(self, numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where the rows with these serial numbers go. Past the capacity means nowhere."""
        return numbers % self.capacity

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.rows.take(rng.integers(len(self), size=count), axis=0)

    def state_dict(self) -> Arrays:
        return {"rows": self.rows[: len(self)].copy(), "seen": np.array(self.seen)}


class Reservoir(RingBuffer):
    """A uniform sample of all rows ever added.

    A shield soon stops the damage that its barrier learnt from. A ring buffer would then forget it.
    """

    def _slots(self, numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.where(numbers < self.capacity, numbers, rng.integers(numbers + 1))


def multi_step(
    signals: np.ndarray, ended: np.ndarray, terminated: np.ndarray, discounts: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums (T, N, S) signals over up to `steps` decisions, within each episode and within the batch.

    Returns the discounted sums, the discounts on what follows them (0 after a termination), and the (T, N) index of
    the last decision in each sum.
    """
    length, envs = len(signals), np.arange(signals.shape[1])
    last = np.repeat(np.arange(length)[:, None], len(envs), 1)
    total, carry = signals.copy(), np.broadcast_to(discounts, signals.shape)
    for _ in range(steps - 1):
        goes_on = ~ended[last, envs] & (last < length - 1)
        last = last + goes_on
        total += goes_on[..., None] * carry * signals[last, envs]
        carry = np.where(goes_on[..., None], carry * discounts, carry)
    return total, carry * ~terminated[last, envs, None], last
