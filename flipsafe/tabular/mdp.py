"""A finite MDP with a damage signal, stored as the list of its possible outcomes."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import budget_levels, whole


class MDP:
    """Outcome i says: `action[i]` in `state[i]` leads, with `probability[i]`, to `next_state[i]`.

    It pays `reward[i]`, does damage if `damage[i]` is positive, and ends the episode if `done[i]`. Scalars
    broadcast. `start` is a state or a distribution. Arriving in a `terminal` state also ends the episode;
    such a state is safe and needs no outcomes of its own.

    Pairs are numbered state * actions + action, and pair p owns the outcomes `offsets[p]:offsets[p + 1]`.
    """

    def __init__(
        self,
        states: int,
        actions: int,
        *,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike = 1.0,
        reward: ArrayLike = 0.0,
        damage: ArrayLike = False,
        done: ArrayLike = False,
        start: ArrayLike = 0,
        terminal: ArrayLike = (),
    ) -> None:
        self.states, self.actions = whole("states", states, 1), whole("actions", actions, 1)
        try:
            columns = np.broadcast_arrays(state, action, next_state, probability, reward, damage, done)
        except ValueError as error:
            raise FlipsafeError("The arrays that list the outcomes differ in shape.") from error
        s, a, after, p, r, d, ends = (column.ravel() for column in columns)
        s, after = _indices("state", s, states), _indices("next_state", after, states)
        pair = s * actions + _indices("action", a, actions)
        if not np.isfinite(r).all():
            raise FlipsafeError("Rewards must be finite.")
        if not ((p >= 0).all() and (d >= 0).all()):
            raise FlipsafeError("Probabilities and damage must be numbers, 0 or more.")

        self.terminal = _mask(terminal, states)
        self.start = _distribution(start, states)
        keep = (p > 0) & ~self.terminal[s]
        # A terminal state gets one harmless last step, so that every pair has an outcome.
        idle = np.flatnonzero(self.terminal.repeat(actions))
        pair = np.concatenate([pair[keep], idle])
        order = np.argsort(pair, kind="stable")

        def column(values: np.ndarray, when_idle: ArrayLike) -> np.ndarray:
            return np.concatenate([values[keep], np.broadcast_to(when_idle, idle.shape)])[order]

        self.pair = pair[order]
        self.next_state = column(after, idle // actions)
        self.probability = column(p.astype(float), 1.0)
        self.reward = column(r.astype(float), 0.0)
        self.damage = column(d > 0, False)
        self.done = column(ends.astype(bool), True) | self.terminal[self.next_state]
        self.offsets = offsets_of(self.pair, states * actions)

        totals = self.mean(1.0).ravel()
        for wrong in np.flatnonzero(np.abs(totals - 1) > 1e-6)[:1]:
            raise FlipsafeError(
                f"The probabilities of state {wrong // actions}, action {wrong % actions} "
                f"sum to {totals[wrong]:g}, not 1."
            )
        self.probability /= totals[self.pair]

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        reward: Any = 0.0,
        damage: Any = 0.0,
        *,
        start: ArrayLike = 0,
        terminal: ArrayLike = (),
    ) -> Self:
        """From `transitions`: dense (S, A, S), or SciPy sparse (S * A, S) with row s * A + a.

        `reward` and `damage`, the probability of damage, are scalars, (S, A), or shaped like `transitions`.
        """
        shape = np.shape(transitions)
        if sparse.issparse(transitions) and len(shape) == 2 and shape[1] and shape[0] % shape[1] == 0:
            states, actions = shape[1], shape[0] // shape[1]
            table = sparse.coo_array(transitions)
        elif len(shape) == 3 and shape[0] == shape[2]:
            states, actions = shape[:2]
            table = sparse.coo_array(np.reshape(transitions, (states * actions, states)))
        else:
            raise FlipsafeError(f"transitions must be dense (S, A, S) or sparse (S * A, S), not {shape}.")
        pair, after = table.coords

        def by_outcome(name: str, values: Any) -> np.ndarray:
            if np.shape(values) == shape:
                flat = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
                return flat.reshape(table.shape)[pair, after].astype(float)
            if np.shape(values) in ((), (states, actions)):
                values = values.toarray() if sparse.issparse(values) else values
                return np.broadcast_to(values, (states, actions)).ravel()[pair].astype(float)
            raise FlipsafeError(f"{name} must be a scalar, {(states, actions)} or {shape}, not {np.shape(values)}.")

        chance = by_outcome("damage", damage)
        if not ((chance >= 0) & (chance <= 1)).all():
            raise FlipsafeError("damage is a probability, and must be between 0 and 1.")
        return cls(
            states,
            actions,
            state=pair // actions,
            action=pair % actions,
            next_state=after,
            probability=table.data * np.stack([1 - chance, chance]),
            reward=by_outcome("reward", reward),
            damage=[[False], [True]],
            start=start,
            terminal=terminal,
        )

    def __repr__(self) -> str:
        return f"MDP(states={self.states}, actions={self.actions}, outcomes={len(self.pair)})"

    def mean(self, values: ArrayLike) -> np.ndarray:
        """(S, A): the expectation of a quantity given by outcome."""
        sums = np.bincount(self.pair, self.probability * np.asarray(values), self.states * self.actions)
        return sums.reshape(self.states, self.actions)

    def worst(self, values: np.ndarray) -> np.ndarray:
        """(S, A): the largest possible value of a quantity given by outcome."""
        return np.maximum.reduceat(values, self.offsets[:-1]).reshape(self.states, self.actions)

    @cached_property
    def target(self) -> np.ndarray:
        """Where each outcome leads, with the end of the episode as one more state, number S."""
        return np.where(self.done, self.states, self.next_state)

    @cached_property
    def kernel(self) -> sparse.csr_array:
        """(S * A, S): the probability that the episode goes on, in each state."""
        on = ~self.done
        shape = (self.states * self.actions, self.states)
        return sparse.csr_array((self.probability[on], (self.pair[on], self.next_state[on])), shape)

    @cached_property
    def cumulative(self) -> np.ndarray:
        """The running sum of all probabilities, from 0: pair p covers p to p + 1."""
        return np.concatenate([[0.0], np.cumsum(self.probability)])

    def draw(self, pairs: np.ndarray | int, rng: np.random.Generator) -> np.ndarray:
        """The index of a random outcome of each pair."""
        first, end = self.offsets[pairs], self.offsets[pairs + 1]
        point = self.cumulative[first] + rng.random(np.shape(pairs))
        return np.minimum(np.searchsorted(self.cumulative, point, side="right"), end) - 1


def augment(mdp: MDP, budget: int) -> MDP:
    """The MDP over (state, budget left), numbered state * (budget + 1) + left.

    Its only damage is to overspend, which ends the episode. Its barrier therefore describes every policy,
    with memory or without, that keeps to the budget.
    """
    levels = budget_levels(budget, len(mdp.pair))
    left = np.arange(levels)[:, None]
    after = left - mdp.damage
    start = np.zeros((mdp.states, levels))
    start[:, budget] = mdp.start
    return MDP(
        mdp.states * levels,
        mdp.actions,
        state=mdp.pair // mdp.actions * levels + left,
        action=mdp.pair % mdp.actions,
        next_state=mdp.next_state * levels + np.maximum(after, 0),
        probability=mdp.probability,
        reward=mdp.reward,
        damage=after < 0,
        done=mdp.done | (after < 0),
        start=start.ravel(),
        terminal=mdp.terminal.repeat(levels),
    )


def offsets_of(keys: np.ndarray, size: int) -> np.ndarray:
    """Where the run of each key from 0 to `size` begins, once `keys` are sorted."""
    return np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=size))])


def _indices(name: str, values: np.ndarray, size: int) -> np.ndarray:
    if not ((values >= 0) & (values < size) & (values % 1 == 0)).all():
        raise FlipsafeError(f"{name} must hold whole numbers from 0 to {size - 1}.")
    return values.astype(np.int64)


def _mask(terminal: ArrayLike, states: int) -> np.ndarray:
    given = np.ravel(terminal)
    if given.dtype == bool:
        if len(given) != states:
            raise FlipsafeError(f"As a mask, terminal needs {states} entries, not {len(given)}.")
        return given.copy()
    return np.bincount(_indices("terminal", given, states), minlength=states) > 0


def _distribution(start: ArrayLike, states: int) -> np.ndarray:
    given = np.asarray(start, float)
    if given.ndim == 0:
        return _mask(_indices("start", given, states), states).astype(float)
    if given.shape != (states,) or not ((given >= 0).all() and abs(given.sum() - 1) <= 1e-6):
        raise FlipsafeError(f"start must be a state, or {states} probabilities that sum to 1.")
    return given / given.sum()
