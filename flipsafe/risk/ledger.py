"""Turns stretches of simulator steps into charges per decision and totals per episode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flipsafe.risk.measures import Cost, History, Risk
from flipsafe.state import Arrays, Stateful


class Entries(NamedTuple):
    by_decision: Arrays  # (T, N) for each column
    by_episode: Arrays  # the episodes that ended, in the order of `ended.T.nonzero()`


class Ledger(Stateful):
    """Keeps the running totals of N unfinished episodes, so memory does not grow with their length."""

    saved = ("totals", "gap")

    def __init__(self, measures: Sequence[Risk], num_envs: int) -> None:
        self.measures = {measure.column: measure for measure in (Cost(), *measures)}
        self.exposures = {m.exposure_column: m for m in measures if m.exposure_column}
        self.totals = np.zeros((2 + len(self.measures) + len(self.exposures), num_envs))
        self.gap = np.zeros(num_envs, np.int64)  # steps since the last unsafe one

    def enter(
        self,
        reward: np.ndarray,
        cost: np.ndarray,
        steps: np.ndarray,
        age: np.ndarray,
        spent: np.ndarray,
        ended: np.ndarray,
    ) -> Entries:
        """Book T decisions. `cost` is (T, repeat, N), the rest (T, N); `age` and `spent` are from before."""
        history = self._history(cost, steps, age, spent)
        columns = {"return": reward, "length": steps}
        columns |= {name: measure.charge(history).sum(1) for name, measure in self.measures.items()}
        columns |= {name: measure.exposure(history).sum(1) for name, measure in self.exposures.items()}

        # Lay each environment's decisions end to end, and sum between the episodes' boundaries.
        rows = np.stack([column.T for column in columns.values()], dtype=float)
        rows[:, :, 0] += self.totals
        last = ended.T.copy()
        last[:, -1] = True
        stops = np.flatnonzero(last)
        sums = np.add.reduceat(rows.reshape(len(rows), -1), np.r_[0, stops[:-1] + 1], axis=1)
        finished = ended.T.ravel()[stops]
        self.totals[:] = 0
        self.totals[:, ~ended[-1]] = sums[:, ~finished]
        return Entries(columns, dict(zip(columns, sums[:, finished], strict=True)))

    def _history(self, cost: np.ndarray, steps: np.ndarray, age: np.ndarray, spent: np.ndarray) -> History:
        decisions, repeat, num_envs = cost.shape
        offset = np.arange(repeat)[:, None]
        age = age[:, None] + offset
        after = spent[:, None] + cost.cumsum(1)
        before = np.concatenate([spent[:, None], after[:, :-1]], axis=1)

        position = np.arange(decisions * repeat)[:, None]
        earlier = -1 - self.gap
        marks = np.where(cost.reshape(-1, num_envs) > 0, position, earlier)
        last_unsafe = np.maximum.accumulate(np.vstack([earlier, marks]))
        self.gap = position[-1] - last_unsafe[-1]
        gap = (position - 1 - last_unsafe[:-1]).reshape(cost.shape)
        # An unsafe step of an earlier episode does not count, and a first state is safe.
        calm = np.where(gap < age, gap, age + 1) * (offset < steps[:, None])
        return History(cost, before, after, age, calm)
