"""The baseline: the best stationary policy whose expected damage is within a limit (Altman's LP)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import dijkstra

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import fraction
from flipsafe.tabular.mdp import MDP
from flipsafe.tabular.planning import PATIENT, krylov, optimal_q

# Expected damage this close to the limit meets it.
SLACK = 1e-9
# Discounted visits below this do not count.
NEGLIGIBLE = 1e-14


class Constrained(NamedTuple):
    policy: np.ndarray  # (S, A) action probabilities
    value: float  # expected discounted return
    damage: float  # expected discounted damage


def expectation_lp(mdp: MDP, limit: float, discount: float = 0.99) -> Constrained:
    """Maximise r'x over the visit counts x(s, a) >= 0 that the dynamics allow, subject to d'x <= limit.

    With discount 1, only policies that end their episodes are considered.
    """
    if not 0 <= limit < np.inf:
        raise FlipsafeError(f"limit must be a finite number, 0 or more, not {limit!r}.")
    discount = fraction("discount", discount)
    reward, damage = mdp.mean(mdp.reward), mdp.mean(mdp.damage)
    # Sweeps scale to large MDPs far better than the simplex method, but not towards discount 1.
    method = _by_prices if discount <= PATIENT else _by_simplex
    visits = method(mdp, reward, damage, limit, discount)
    if visits is None:
        raise FlipsafeError(f"No policy{' that ends' * (discount == 1)} has expected damage within {limit}.")
    total = visits.sum(1, keepdims=True)
    policy = np.divide(visits, total, out=np.full_like(visits, 1 / mdp.actions), where=total > 0)
    return Constrained(policy, float(np.vdot(visits, reward)), float(np.vdot(visits, damage)))


def _by_prices(mdp: MDP, reward: np.ndarray, damage: np.ndarray, limit: float, discount: float) -> np.ndarray | None:
    """Column generation. With one constraint, the optimum mixes two deterministic policies.

    Keep one on each side of the limit, price damage so that they tie, and replace one by the best policy
    at that price, until it is no better.
    """
    horizon = np.log(NEGLIGIBLE) / np.log(max(discount, NEGLIGIBLE))
    near = _reached(mdp, np.ones(reward.shape, bool), horizon)

    def best(gain: np.ndarray) -> np.ndarray:
        choice = optimal_q(mdp, gain, discount, near).argmax(1)[:, None] == np.arange(mdp.actions)
        seen = _reached(mdp, choice, horizon)
        pairs = np.flatnonzero(choice & seen[:, None])
        step, arriving = (discount * mdp.kernel[pairs][:, seen]).T.tocsr(), mdp.start[seen]
        counts = krylov(step, arriving, np.full(len(pairs), 1 / len(pairs)))
        if counts is None:
            counts = np.zeros(len(pairs))
            while arriving.sum() > NEGLIGIBLE:
                counts += arriving
                arriving = step @ arriving
        visits = np.zeros(reward.shape)
        visits.flat[pairs] = counts
        # A trace of a visit keeps the policy's own action in the states that it all but never sees.
        return np.maximum(visits, 1e-200 * choice)

    bold = best(reward)
    if np.vdot(bold, damage) <= limit + SLACK:
        return bold
    careful = best(-damage)
    if np.vdot(careful, damage) > limit + SLACK:
        return None
    while True:
        excess = np.vdot(bold - careful, damage)
        price = max(np.vdot(bold - careful, reward), 0) / excess
        gain = reward - price * damage
        visits = best(gain)
        if np.vdot(visits - careful, gain) <= SLACK * np.vdot(bold + careful, abs(reward) + price * damage):
            weight = np.clip((limit - np.vdot(careful, damage)) / excess, 0, 1)
            return (1 - weight) * careful + weight * bold
        if np.vdot(visits, damage) > limit + SLACK:
            bold = visits
        else:
            careful = visits


def _by_simplex(mdp: MDP, reward: np.ndarray, damage: np.ndarray, limit: float, discount: float) -> np.ndarray | None:
    leaving = sparse.kron(sparse.eye_array(mdp.states), np.ones((1, mdp.actions)), format="csr")
    reachable = _reached(mdp, np.ones(reward.shape, bool)).repeat(mdp.actions)
    result = linprog(
        -reward.ravel(),
        A_ub=damage.reshape(1, -1),
        b_ub=[limit],
        A_eq=leaving - discount * mdp.kernel.T,
        b_eq=mdp.start,
        bounds=np.column_stack([np.zeros(reward.size), np.where(reachable, np.inf, 0)]),
    )
    if result.status == 2:
        return None
    if not result.success:
        raise FlipsafeError(f"The LP has no solution at discount {discount}: {result.message}")
    visits = result.x.reshape(reward.shape).clip(min=0)
    # Undiscounted flow can circle in a loop that the policy never enters, and earn there.
    stray = ~_reached(mdp, visits > 0)
    if abs(np.vdot(visits[stray], reward[stray])) > 1e-6:
        raise FlipsafeError("No policy attains the best undiscounted return, so discount must be below 1.")
    visits[stray] = 0
    return visits


def _reached(mdp: MDP, used: np.ndarray, steps: float = np.inf) -> np.ndarray:
    """(S,): the states that episodes can visit within `steps`, taking only the pairs `used`."""
    on = used.ravel()[mdp.pair] & ~mdp.done
    edges = (mdp.pair[on] // mdp.actions, mdp.next_state[on])
    graph = sparse.csr_array((mdp.probability[on], edges), (mdp.states,) * 2)
    starts = np.flatnonzero(mdp.start)
    return np.isfinite(dijkstra(graph, indices=starts, unweighted=True, limit=steps, min_only=True))
