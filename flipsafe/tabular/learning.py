"""Learning from samples: the barrier, and assured Q-learning with a generative model or in episodes.

Every learner keeps `need`, (S, A), a lower bound on k* that stops at budget + 1. At budget 0 it is the
barrier: 1 where B is minus infinity. Each loop is written once. It runs compiled on an `MDP`, and as plain
Python on a `Simulator` or a Gymnasium environment.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numba import njit
from numba.extending import overload, register_jitable

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import budget_levels, fraction, whole
from flipsafe.tabular.mdp import MDP
from flipsafe.tabular.models import Simulator, Stepper, Transition
from flipsafe.tabular.policy import Episodes, TablePolicy

# The n-th update of a pair has the step size n^-DECAY. Q-learning converges for any DECAY in (0.5, 1].
DECAY = 0.6


class Barrier(NamedTuple):
    need: np.ndarray  # (S, A), tends to min(k*, budget + 1) from below
    marked_at: np.ndarray  # (S, A), the sample, from 1, that put the pair beyond the budget; else 0

    @property
    def unsafe(self) -> np.ndarray:
        """(S, A): the pairs known to be beyond the budget."""
        return self.marked_at > 0


class Learned(NamedTuple):
    policy: TablePolicy
    barrier: Barrier
    episodes: Episodes  # those played while learning: none with a generative model


@register_jitable
def barrier_update(
    need: np.ndarray, state: int, action: int, next_state: int, damage: bool, done: bool, budget: int = 0
) -> None:
    """B(s,a) <- B(s,a) + log(1 - d) + max_a' B(s',a'), in place, with true or 1 for minus infinity.

    For any budget this reads need(s,a) <- max(need(s,a), d + min_a' need(s',a')).
    """
    ahead = 0 if done else int(need[next_state].min())
    need[state, action] = max(need[state, action], min(ahead + damage, budget + 1))


def learn_barrier(model: MDP | Simulator, samples: int, *, budget: int = 0, seed: int = 0) -> Barrier:
    """Apply `barrier_update` to `samples` transitions, each from a uniformly drawn unmarked pair."""
    tables = _tables(model, 0, 0.0, whole("budget", budget))
    _run(_generate, model, tables, whole("samples", samples), np.random.default_rng(seed))
    return Barrier(tables.need, tables.marked_at)


def assured_q_generative(
    model: MDP | Simulator, samples: int, *, budget: int = 0, discount: float = 0.99, seed: int = 0
) -> Learned:
    """`learn_barrier`, with a Q-learning update over the unmarked actions from each sample."""
    tables = _tables(model, budget_levels(budget, model.states * model.actions), discount, budget)
    _run(_generate, model, tables, whole("samples", samples), np.random.default_rng(seed))
    return Learned(TablePolicy(tables.q), Barrier(tables.need, tables.marked_at), _episodes(0))


def assured_q_episodic(
    env: MDP | gymnasium.Env,
    episodes: int,
    *,
    budget: int = 0,
    discount: float = 0.99,
    epsilon: float = 0.1,
    horizon: int = 1000,
    seed: int = 0,
) -> Learned:
    """Epsilon-greedy Q-learning among the actions that the learned barrier allows with the budget left.

    An episode is given up once it has overspent, or has no allowed action.
    """
    return _episodic(env, episodes, budget, discount, epsilon, horizon, seed, assured=True, penalty=0.0)


def q_learning(
    env: MDP | gymnasium.Env,
    episodes: int,
    *,
    penalty: float = 0.0,
    discount: float = 0.99,
    epsilon: float = 0.1,
    horizon: int = 1000,
    seed: int = 0,
) -> Learned:
    """The baseline: `assured_q_episodic` without a barrier, on reward - `penalty` * damage."""
    if not np.isfinite(penalty):
        raise FlipsafeError(f"penalty must be finite, not {penalty!r}.")
    return _episodic(env, episodes, 0, discount, epsilon, horizon, seed, assured=False, penalty=penalty)


def _episodic(
    env: MDP | gymnasium.Env,
    episodes: int,
    budget: int,
    discount: float,
    epsilon: float,
    horizon: int,
    seed: int,
    assured: bool,
    penalty: float,
) -> Learned:
    world = env if isinstance(env, MDP) else Stepper(env)
    tables = _tables(world, budget_levels(budget, world.states * world.actions), discount, budget)
    log = _episodes(whole("episodes", episodes))
    settings = (fraction("epsilon", epsilon), whole("horizon", horizon, 1), assured, float(penalty))
    _run(_play, world, tables, log, *settings, np.random.default_rng(seed))
    spaces = () if isinstance(env, MDP) else (env.observation_space, env.action_space)
    return Learned(TablePolicy(tables.q, *spaces), Barrier(tables.need, tables.marked_at), log)


class _Tables(NamedTuple):
    need: np.ndarray
    marked_at: np.ndarray
    q: np.ndarray  # (S, budget + 1, A), -inf where `need` forbids; no levels if only the barrier is learned
    visits: np.ndarray
    budget: int
    discount: float


def _tables(world: MDP | Simulator | Stepper, levels: int, discount: float, budget: int) -> _Tables:
    need, marked_at, visits = np.zeros((3, world.states, world.actions), np.int64)
    q = np.zeros((world.states, levels, world.actions))
    return _Tables(need, marked_at, q, visits, int(budget), fraction("discount", discount))


def _episodes(count: int) -> Episodes:
    return Episodes(np.zeros(count), np.zeros(count, np.int64), np.zeros(count, np.int64))


def _run(loop: Any, world: MDP | Simulator | Stepper, *arguments: Any) -> None:
    if isinstance(world, MDP):
        outcomes = (world.next_state, world.reward, world.damage, world.done)
        starts = np.cumsum(world.start)
        loop((world.actions, world.offsets, world.cumulative, outcomes, starts / starts[-1]), *arguments)
    else:
        loop.py_func(world, *arguments)


def _reset(world: Any, rng: np.random.Generator) -> int:
    return world.reset(rng)


def _step(world: Any, state: int, action: int, rng: np.random.Generator) -> Transition:
    return world.step(state, action, rng)


@overload(_reset, strict=False)
def _compiled_reset(world: Any, rng: Any) -> Callable:
    return lambda world, rng: _find(world[4], 0, len(world[4]) - 1, rng.random())


@overload(_step, strict=False)
def _compiled_step(world: Any, state: Any, action: Any, rng: Any) -> Callable:
    def step(world: Any, state: int, action: int, rng: np.random.Generator) -> Transition:
        actions, offsets, cumulative, (next_state, reward, damage, done), _ = world
        first, end = offsets[state * actions + action], offsets[state * actions + action + 1]
        i = _find(cumulative, first + 1, end, cumulative[first] + rng.random()) - 1
        return next_state[i], reward[i], damage[i], done[i], False

    return step


@register_jitable
def _find(rising: np.ndarray, low: int, high: int, point: float) -> int:
    """The first index from `low` with a value above `point`, or else `high`. Quick to compile."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if rising[middle] > point else (middle + 1, high)
    return low


@register_jitable
def _best(q: np.ndarray, state: int, left: int) -> float:
    best = -np.inf
    for action in range(q.shape[2]):
        best = max(best, q[state, left, action])
    return best


@register_jitable
def _learn(
    tables: _Tables, state: int, action: int, after: int, reward: float, damage: bool, done: bool, sample: int
) -> None:
    """Q <- Q + B. Dynamics do not depend on the budget left, so one transition teaches every level."""
    need, marked_at, q, visits, budget, discount = tables
    barrier_update(need, state, action, after, damage, done, budget)
    if need[state, action] > budget:
        marked_at[state, action] = sample
    visits[state, action] += 1
    # Downwards, so that a self-loop reads the level below before it can become -inf.
    for left in range(q.shape[1] - 1, -1, -1):
        if left < need[state, action]:
            q[state, left, action] = -np.inf
        else:
            target = reward if done else reward + discount * _best(q, after, left - damage)
            q[state, left, action] += (target - q[state, left, action]) * visits[state, action] ** -DECAY


@njit(cache=True, nogil=True)
def _generate(world: Any, tables: _Tables, samples: int, rng: np.random.Generator) -> None:
    count, actions = tables.need.size, tables.need.shape[1]
    unmarked = np.arange(count)
    for sample in range(1, samples + 1):
        i = int(rng.random() * count)
        state, action = unmarked[i] // actions, unmarked[i] % actions
        after, reward, damage, done, _ = _step(world, state, action, rng)
        _learn(tables, state, action, after, reward, damage, done, sample)
        if tables.marked_at[state, action]:
            count -= 1
            unmarked[i] = unmarked[count]
            if count == 0:
                break


@register_jitable
def _explore(q: np.ndarray, state: int, left: int, epsilon: float, rng: np.random.Generator) -> int:
    """A uniform choice among the best actions or, with chance `epsilon`, the allowed ones. -1 if none."""
    floor = -np.inf if rng.random() < epsilon else _best(q, state, left)
    choice, seen = -1, 0
    for action in range(q.shape[2]):
        if q[state, left, action] > -np.inf and q[state, left, action] >= floor:
            seen += 1
            if seen == 1 or rng.random() * seen < 1:
                choice = action
    return choice


@njit(cache=True, nogil=True)
def _play(
    world: Any,
    tables: _Tables,
    log: Episodes,
    epsilon: float,
    horizon: int,
    assured: bool,
    penalty: float,
    rng: np.random.Generator,
) -> None:
    sample = 0
    for episode in range(len(log.steps)):
        state, left = _reset(world, rng), tables.budget
        for _ in range(horizon):
            action = _explore(tables.q, state, left, epsilon, rng)
            if action < 0:
                break
            after, reward, damage, done, truncated = _step(world, state, action, rng)
            sample += 1
            spent = damage and assured
            _learn(tables, state, action, after, reward - penalty * damage, spent, done, sample)
            log.returns[episode] += reward
            log.damage[episode] += damage
            log.steps[episode] += 1
            state, left = after, left - spent
            if done or truncated or left < 0:
                break
