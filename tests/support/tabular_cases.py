"""Small random MDPs, and their minimal budgets by enumeration."""

import functools
import itertools

import numpy as np

from flipsafe.tabular import MDP


@functools.cache
def random_mdp(seed):
    rng = np.random.default_rng(seed)
    states, actions = [(1, 2), (3, 1), (3, 3), (4, 2), (5, 2), (5, 2)][rng.integers(6)]
    shape = (states, actions, 2)
    first = rng.choice([0.25, 0.5, 1], (states, actions))
    return MDP(
        states,
        actions,
        state=np.arange(states)[:, None, None],
        action=np.arange(actions)[:, None],
        next_state=rng.integers(states, size=shape),
        probability=np.stack([first, 1 - first], -1),
        reward=rng.normal(size=shape),
        damage=rng.random(shape) < rng.choice([0.15, 0.4, 0.6]),
        done=rng.random(shape) < rng.choice([0, 0.2, 0.4]),
    )


def outcomes(mdp):
    """{(state, action): [(next state, probability, reward, damage, done)]}"""
    table = {}
    columns = (mdp.pair, mdp.next_state, mdp.probability, mdp.reward, mdp.damage, mdp.done)
    for pair, *row in zip(*(column.tolist() for column in columns), strict=True):
        table.setdefault(divmod(pair, mdp.actions), []).append(row)
    return table


@functools.cache
def brute_budget(mdp):
    """k*: the most damage on any path, for the best of all deterministic policies."""
    table, n = outcomes(mdp), mdp.states
    best = np.full(n, np.inf)
    for policy in itertools.product(range(mdp.actions), repeat=n):
        # Floyd-Warshall for the longest paths, with the end of the episode as node n.
        longest = np.where(np.eye(n + 1), 0, -np.inf)
        for s in range(n):
            for after, _, _, damage, done in table[s, policy[s]]:
                longest[s, n if done else after] = max(longest[s, n if done else after], damage)
        for via in range(n):
            longest = np.maximum(longest, longest[:, [via]] + longest[[via]])
        reaches_damaging_cycle = np.isfinite(longest[:, np.diag(longest) > 0]).any(1)
        best = np.minimum(best, np.where(reaches_damaging_cycle, np.inf, longest.max(1))[:n])
    need = [max(d + (0 if done else best[after]) for after, _, _, d, done in row) for row in table.values()]
    return np.reshape(need, (n, mdp.actions))
