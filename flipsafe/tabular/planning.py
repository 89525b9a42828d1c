"""The best policy of a known MDP under an almost-sure budget."""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import bicgstab, spsolve

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import fraction
from flipsafe.tabular.mdp import MDP, augment
from flipsafe.tabular.policy import TablePolicy
from flipsafe.tabular.safety import forced_within, unsafe_pairs

# Sweeps stop once no value moves by more than this share of the largest.
TOLERANCE = 1e-12
# Above this discount, sweeps alone may need too long.
PATIENT = 0.999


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
    q = optimal_q(wide, reward, discount, among=np.logical_not(unsafe.all(1)))
    return TablePolicy(q.reshape(mdp.states, budget + 1, mdp.actions))


def optimal_q(mdp: MDP, reward: np.ndarray, discount: float, among: np.ndarray) -> np.ndarray:
    """Q* for an (S, A) `reward`, in which -inf forbids a pair. States outside the mask `among` are worth 0.

    Sweeps alternate with evaluations of the greedy policy, which skip the sweeps' slow tail.
    """
    kernel, states = mdp.kernel, np.flatnonzero(among)
    arrays = (kernel.indptr.astype(np.int64), kernel.indices.astype(np.int64), kernel.data)
    graph = sparse.csr_array((mdp.probability, (mdp.pair // mdp.actions, mdp.next_state)), (mdp.states,) * 2)
    # SciPy numbers components from the sinks up, so that one sweep solves whatever has no cycle.
    order = states[np.argsort(connected_components(graph, connection="strong")[1][states], kind="stable")]
    value, sweeps = np.zeros(mdp.states), 6
    while True:
        converged = _sweep(value, order, *arrays, reward, discount, sweeps)
        q = reward + discount * (kernel @ value).reshape(reward.shape)
        if converged:
            return q
        greedy = states * mdp.actions + q[states].argmax(1)
        step, gain = discount * kernel[greedy][:, states], reward.ravel()[greedy]
        if (solution := krylov(step, gain, value[states])) is not None:
            value[states] = solution
        elif discount > PATIENT:
            value[states] = spsolve((sparse.eye_array(len(states)) - step).tocsc(), gain)
        else:
            # A factorisation can fill in and take far longer than the sweeps that are left.
            sweeps *= 4
        sweeps += 2


def krylov(step: sparse.csr_array, source: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """x = source + step @ x, or None if BiCGSTAB does not get there quickly, as on long chains."""
    system = sparse.eye_array(len(source), format="csr") - step
    with np.errstate(all="ignore"):
        x = bicgstab(system, source, guess, rtol=TOLERANCE / 10, maxiter=150)[0]
        # It can report success after losing track of the true residual.
        error, size = np.abs(system @ x - source).max(), np.abs(x).max()
    return x if error <= TOLERANCE * size < np.inf else None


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
