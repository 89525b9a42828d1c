"""What a known MDP allows: its barrier B*, its lag and its minimal budget k*.

All three depend only on which outcomes are possible, so they are questions about a graph.
"""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from flipsafe.tabular.mdp import MDP, offsets_of


def unsafe_pairs(mdp: MDP) -> np.ndarray:
    """(S, A), true where B* is minus infinity: no policy is sure to avoid damage after that action."""
    return steps_to_damage(mdp) > 0


def steps_to_damage(mdp: MDP) -> np.ndarray:
    """(S, A): the fewest transitions in which bad luck can do damage, whatever the policy. 0 where safe."""
    return forced_within(mdp, mdp.worst(mdp.damage))


def lag(mdp: MDP) -> int:
    """L: the most transitions that any unsafe pair needs to show its damage."""
    return int(steps_to_damage(mdp).max())


def forced_within(mdp: MDP, now: np.ndarray) -> np.ndarray:
    """(S, A): the fewest transitions in which chance can force one of the pairs `now`. 0 if it cannot."""
    first, pairs = _arrivals(mdp, ~mdp.done)
    return _spread(now.ravel().astype(np.int64), first, pairs, mdp.actions).reshape(now.shape)


def budget_iteration(mdp: MDP) -> np.ndarray:
    """k* by the published sweeps k(s,a) <- max over outcomes of [d + min_a' k(s',a')], from 0.

    A long chain needs S sweeps, and a long loop S^2 to show an infinite budget. `minimal_budget` finds the
    same fixed point without sweeps.
    """
    least = np.zeros(mdp.states + 1)
    while True:
        need = _budget_backup(mdp, least)
        updated = np.append(need.min(1), 0)
        # A path with more than S damages repeats a state, and so can repeat for ever.
        updated[updated > mdp.states] = np.inf
        if np.array_equal(updated, least):
            return need
        least = updated


def minimal_budget(mdp: MDP) -> np.ndarray:
    """k*, (S, A) floats: the least budget that some policy is sure to keep after that action, or inf."""
    source = mdp.pair // mdp.actions
    free = ~mdp.damage & ~mdp.done
    graph = sparse.csr_array((np.ones(free.sum()), (source[free], mdp.target[free])), (mdp.states + 1,) * 2)
    component = connected_components(graph, connection="strong")[1]
    cyclic = free & (component[source] == component[mdp.target])
    pairs = mdp.states * mdp.actions
    least = _settle(
        mdp.actions,
        np.bincount(mdp.pair[~cyclic], minlength=pairs),
        (offsets_of(mdp.pair[cyclic], pairs), mdp.target[cyclic]),
        _arrivals(mdp, cyclic),
        _arrivals(mdp, ~cyclic & ~mdp.damage),
        _arrivals(mdp, mdp.damage),
    )
    return _budget_backup(mdp, least)


def _budget_backup(mdp: MDP, least: np.ndarray) -> np.ndarray:
    return mdp.worst(mdp.damage + least[mdp.target])


Lists = tuple[np.ndarray, np.ndarray]  # (first, items): list i is items[first[i] : first[i + 1]]


def _arrivals(mdp: MDP, outcomes: np.ndarray) -> Lists:
    """For each state and the episode's end, the pairs that lead there by one of `outcomes`."""
    target = mdp.target[outcomes]
    return offsets_of(target, mdp.states + 1), mdp.pair[outcomes][np.argsort(target)]


@njit(cache=True, nogil=True)
def _spread(steps: np.ndarray, first: np.ndarray, pairs: np.ndarray, actions: int) -> np.ndarray:
    """Breadth first, backwards: a state falls with its last action, and takes the pairs that lead to it."""
    standing = np.full(len(steps) // actions, actions)
    queue = [pair for pair in range(len(steps)) if steps[pair]]
    for pair in queue:
        state = pair // actions
        standing[state] -= 1
        if standing[state] == 0:
            for i in range(first[state], first[state + 1]):
                if steps[pairs[i]] == 0:
                    steps[pairs[i]] = steps[pair] + 1
                    queue.append(pairs[i])
    return steps


@njit(cache=True, nogil=True)
def _settle(
    actions: int, waiting: np.ndarray, cycle_out: Lists, cycle_in: Lists, free_in: Lists, damage_in: Lists
) -> np.ndarray:
    """min_a k*(s, a) for each state and the episode's end, found in rising order of budget.

    An unsettled state keeps a proof that the current budget is too small for each of its actions. Either
    the pair is `waiting` for outcomes that cannot be afforded yet, or, on a cycle without damage, it can
    lead to a `witness` state that was proved before it. When proofs lapse, only the states that relied on
    them are examined again, and those left without one settle at the current budget. States that keep
    their proof to the end need an infinite budget, and cost no work meanwhile.
    """
    states = len(waiting) // actions
    least = np.full(states + 1, np.inf)
    witness = np.full(len(waiting), -1)
    proved = np.full(states, False)
    unproved = np.full(states, 0)  # actions without a proof
    doubted = [state for state in range(states)]  # noqa: C416 - numba's way to a list
    least[states] = budget = 0
    settled = [states]
    freed = paid = 0  # how many of `settled` have released the pairs that lead to them

    while True:
        for state in doubted:
            for i in range(cycle_in[0][state], cycle_in[0][state + 1]):
                pair = cycle_in[1][i]
                if witness[pair] == state:
                    witness[pair] = -1
                    if proved[pair // actions]:
                        proved[pair // actions] = False
                        doubted.append(pair // actions)

        restored = doubted[:0]
        for state in doubted:
            unproved[state] = 0
            for pair in range(state * actions, (state + 1) * actions):
                if waiting[pair] == 0 and witness[pair] < 0:
                    for i in range(cycle_out[0][pair], cycle_out[0][pair + 1]):
                        if proved[cycle_out[1][i]]:
                            witness[pair] = cycle_out[1][i]
                            break
                    unproved[state] += witness[pair] < 0
            if unproved[state] == 0:
                restored.append(state)
        for state in restored:
            proved[state] = True
            for i in range(cycle_in[0][state], cycle_in[0][state + 1]):
                pair = cycle_in[1][i]
                if waiting[pair] == 0 and witness[pair] < 0 and least[pair // actions] == np.inf:
                    witness[pair] = state
                    unproved[pair // actions] -= 1
                    if unproved[pair // actions] == 0:
                        restored.append(pair // actions)
        for state in doubted:
            if not proved[state]:
                least[state] = budget
                settled.append(state)

        doubted.clear()
        while not doubted:
            if freed < len(settled):
                (first, pairs), begin, freed = free_in, freed, len(settled)
            elif paid < len(settled):
                (first, pairs), begin, paid = damage_in, paid, len(settled)
                budget += 1
            else:
                return least
            for j in range(begin, len(settled)):
                for i in range(first[settled[j]], first[settled[j] + 1]):
                    pair = pairs[i]
                    waiting[pair] -= 1
                    if waiting[pair] == 0 and proved[pair // actions]:
                        proved[pair // actions] = False
                        doubted.append(pair // actions)
