"""Turns stretches of simulator steps into charges per decision and totals per episode."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flipsafe.risk.measures import Cost, History, Risk
from flipsafe.state import Arrays, Stateful


class Entries(NamedTuple):
    by_decision: Arrays  # (T, N) for each column
    by_episode: Arrays  # the episodes that ended, in the order of `ended.T.nonzero()`


class Ledger(Stateful):
    """Keeps the running totals of N unfinished episodes, so memory does not grow with their length.

    Its columns are return, length, cost, and those of each measure's `constraints()`. A named cost that is
    measured in any way also gets its plain sum, cost_NAME.
    """

    def __init__(self, measures: Sequence[Risk], num_envs: int) -> None:
        singles = [single for measure in measures for single in measure.constraints()]
        sums = [Cost().on(single.part) for single in singles if single.part is not None]
        self.measures = {m.column: m for m in (Cost(), *singles, *sums)}
        self.limited = [m.part for m in singles if m.part is not None and m.limit < math.inf]  # named costs
        self.exposures = {m.exposure_column: m for m in singles if m.exposure_column}
        self.totals = np.zeros((2 + len(self.measures) + len(self.exposures), num_envs))
        self.gap = np.zeros(num_envs, np.int64)  # steps since the last unsafe one
        # A plain sum needs no history.
        self.parts = list(dict.fromkeys(m.part for m in singles if m.part is not None and type(m) is not Cost))
        self.part_gap = np.zeros((len(self.parts), num_envs), np.int64)
        self.part_spent = np.zeros((len(self.parts), num_envs))
        self.saved = ("totals", "gap", *(("part_gap", "part_spent") if self.parts else ()))

    def enter(
        self,
        reward: np.ndarray,
        cost: np.ndarray,
        steps: np.ndarray,
        age: np.ndarray,
        spent: np.ndarray,
        ended: np.ndarray,
        costs: Mapping[str, np.ndarray] | None = None,
    ) -> Entries:
        """Book T decisions. `cost` and the named `costs` are (T, repeat, N), the rest (T, N).

        `age` and `spent` are from before each decision. A negative cost counts as 0, so it cancels no damage.
        """
        parts = {measure.part for measure in self.measures.values()}
        damage = {part: np.maximum(cost if part is None else (costs or {})[part], 0) for part in parts}
        histories: dict[str | None, History] = {}
        if any(m.part is None and type(m) is not Cost for m in self.measures.values()):
            histories[None] = _history(damage[None], steps, age, spent, self.gap)
        for part, gap, so_far in zip(self.parts, self.part_gap, self.part_spent, strict=True):
            histories[part] = _history(damage[part], steps, age, _spent(damage[part], ended, so_far), gap)

        def by_decision(measure: Risk, by_step: np.ndarray) -> np.ndarray:
            if measure.own:  # it need not know that a decision is padded past its episode's end
                by_step = by_step * (np.arange(cost.shape[1])[:, None] < steps[:, None])
            return by_step.sum(1)

        columns = {"return": reward, "length": steps}
        for name, m in self.measures.items():
            columns[name] = by_decision(m, damage[m.part] if type(m) is Cost else m.charge(histories[m.part]))
        columns |= {name: by_decision(m, m.exposure(histories[m.part])) for name, m in self.exposures.items()}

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


def _spent(cost: np.ndarray, ended: np.ndarray, so_far: np.ndarray) -> np.ndarray:
    """Each episode's cost before each decision. Brings `so_far` up to date."""
    before = np.empty(ended.shape)
    for t, added in enumerate(cost.sum(1)):
        before[t] = so_far
        so_far[:] = np.where(ended[t], 0, so_far + added)
    return before


def _history(cost: np.ndarray, steps: np.ndarray, age: np.ndarray, spent: np.ndarray, last_gap: np.ndarray) -> History:
    """Brings `last_gap` up to date."""
    decisions, repeat, num_envs = cost.shape
    offset = np.arange(repeat)[:, None]
    age = age[:, None] + offset
    after = spent[:, None] + cost.cumsum(1)
    before = np.concatenate([spent[:, None], after[:, :-1]], axis=1)

    position = np.arange(decisions * repeat)[:, None]
    earlier = -1 - last_gap
    marks = np.where(cost.reshape(-1, num_envs) > 0, position, earlier)
    last_unsafe = np.maximum.accumulate(np.vstack([earlier, marks]))
    last_gap[:] = position[-1] - last_unsafe[-1]
    gap = (position - 1 - last_unsafe[:-1]).reshape(cost.shape)
    # An unsafe step of an earlier episode does not count, and a first state is safe.
    calm = np.where(gap < age, gap, age + 1) * (offset < steps[:, None])
    return History(cost, before, after, age, calm)
