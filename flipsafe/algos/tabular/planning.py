"""The best policy of a known MDP under an almost-sure budget."""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from flipsafe.algos.tabular.checks import fraction
from flipsafe.algos.tabular.mdp import MDP, augment
from flipsafe.algos.tabular.policy import TablePolicy
from flipsafe.algos.tabular.safety import forced_within, unsafe_pairs
from flipsafe.errors import FlipsafeError

# Sweeps stop once no value moves by more than this share of the largest.
TOLERANCE = 1e-12


def solve(mdp: MDP, budget: int = 0, discount: float = 0.99) -> TablePolicy:
    """The policy of highest return among those that surely do at most `budget` damage in an episode.

    By the separation principle: remove the unsafe pairs of the augmented MDP, and maximise over the rest.
    """
    discount = fraction("discount", discount)
    wide = augment(mdp, budget)
    unsafe = unsafe_pairs(wide)
    if discount == 1 and not forced_within(wide, unsafe | wide.worst(wide.done)).all():
        raise FlipsafeError("Some allowed policy never ends its episode, so discount must be below 1.")
    reward = np.where(unsafe, -np.inf, wide.mean(wide.reward))
    q = optimal_q(wide, reward, discount)
    return TablePolicy(q.reshape(mdp.states, budget + 1, mdp.actions))


def optimal_q(mdp: MDP, reward: np.ndarray, discount: float) -> np.ndarray:
    """Q* for an (S, A) `reward`. Pairs at -inf are left out, and no other may lead to a state with none."""
    kernel, rows = mdp.kernel, np.arange(mdp.states)
    graph = sparse.csr_array(
        (kernel.data, kernel.indices, kernel.indptr[:: mdp.actions]), copy=True, shape=(mdp.states,) * 2
    )
    graph.sum_duplicates()
    # SciPy numbers components from the sinks up, so that one sweep solves whatever has no cycle.
    order = np.argsort(connected_components(graph, connection="strong")[1], kind="stable")
    alive = np.isfinite(reward).any(1)
    value = np.zeros(mdp.states)
    # Sweeps converge ever more slowly towards discount 1, so there exact evaluations come between them.
    sweeps = 50_000 if discount <= 0.999 else 500
    arrays = (kernel.indptr.astype(np.int64), kernel.indices.astype(np.int64), kernel.data)
    while True:
        converged = _sweep(value, order[alive[order]], *arrays, reward, discount, sweeps)
        q = reward + discount * (kernel @ value).reshape(reward.shape)
        if converged:
            return q
        greedy = (rows * mdp.actions + q.argmax(1))[alive]
        system = sparse.eye_array(len(greedy)) - discount * kernel[greedy][:, alive]
        value[alive] = spsolve(system.tocsc(), reward.ravel()[greedy])


@njit(cache=True, nogil=True)
def _sweep(
    value: np.ndarray,
    order: np.ndarray,
    first: np.ndarray,
    target: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    discount: float,
    sweeps: int,
) -> bool:
    """Gauss-Seidel value iteration, back and forth, with self-loops solved exactly. True if it converged."""
    actions = reward.shape[1]
    for sweep in range(sweeps):
        change = largest = 0.0
        for j in range(len(order)):
            state = order[len(order) - 1 - j if sweep % 2 else j]
            best = -np.inf
            for action in range(actions):
                if reward[state, action] == -np.inf:
                    continue
                ahead = stay = 0.0
                pair = state * actions + action
                for i in range(first[pair], first[pair + 1]):
                    if target[i] == state:
                        stay = probability[i]
                    else:
                        ahead += probability[i] * value[target[i]]
                q = reward[state, action] + discount * ahead
                best = max(best, q / (1 - discount * stay) if stay else q)
            change, largest = max(change, abs(best - value[state])), max(largest, abs(best))
            # Subnormal numbers are slow to compute with.
            value[state] = best if abs(best) > 1e-290 else 0.0
        if change <= TOLERANCE * largest + 1e-290:
            return True
    return False
