"""The exact solvers, against enumeration of policies and plain linear algebra."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from tabular_cases import brute_budget, outcomes, random_mdp

from flipsafe.algos import tabular as tb
from flipsafe.errors import FlipsafeError


def test_barrier_and_budget_equal_brute_force():
    seen = set()
    for seed in range(200):
        mdp = random_mdp(seed)
        expected = brute_budget(mdp)
        np.testing.assert_array_equal(tb.minimal_budget(mdp), expected)
        np.testing.assert_array_equal(tb.budget_iteration(mdp), expected)
        np.testing.assert_array_equal(tb.unsafe_pairs(mdp), expected > 0)
        seen.update(expected.ravel())
    assert {0, 1, 2, 3, np.inf} <= seen


def test_budget_equals_the_sweeps_on_tangled_cycles():
    seen = set()
    for seed in range(150):
        rng, shape = np.random.default_rng(seed), (40, 2, 2)
        state = np.arange(40)[:, None, None]
        mdp = tb.MDP(
            40,
            2,
            state=state,
            action=[[0], [1]],
            next_state=(state + rng.integers(-1 - seed % 3, 5, shape)).clip(0, 39),
            probability=0.5,
            damage=rng.random(shape) < 0.1 + seed % 5 / 10,
            terminal=[39],
        )
        expected = tb.budget_iteration(mdp)
        np.testing.assert_array_equal(tb.minimal_budget(mdp), expected)
        seen.update(expected.ravel())
    assert {*range(8), np.inf} <= seen


def test_the_augmented_barrier_is_the_minimal_budget():
    for seed in range(40):
        mdp = random_mdp(seed)
        unsafe = tb.unsafe_pairs(tb.augment(mdp, 3)).reshape(mdp.states, 4, mdp.actions)
        np.testing.assert_array_equal(unsafe, brute_budget(mdp)[:, None] > np.arange(4)[:, None])


def test_steps_to_damage_equal_a_game_tree_search():
    def forced(table, pair, steps):
        return steps > 0 and any(
            damage or (not done and all(forced(table, (after, a), steps - 1) for a in range(mdp.actions)))
            for after, _, _, damage, done in table[pair]
        )

    lags = set()
    for seed in range(60):
        mdp = random_mdp(seed)
        table = outcomes(mdp)
        expected = [next((n for n in range(mdp.states + 2) if forced(table, p, n)), 0) for p in table]
        assert tb.steps_to_damage(mdp).ravel().tolist() == expected
        assert tb.lag(mdp) == max(expected)
        lags.add(max(expected))
    assert {0, 1, 2, 3} <= lags


def test_a_finite_budget_can_exceed_the_number_of_states():
    mdp = tb.MDP(1, 2, state=0, action=[0, 1], next_state=0, damage=1, done=[True, False])
    assert tb.minimal_budget(mdp).tolist() == tb.budget_iteration(mdp).tolist() == [[1, 2]]


@pytest.mark.parametrize("closed", [False, True])
def test_a_sparse_chain_of_100000_states(closed):
    n = 100_000
    moves = sparse.csr_array((np.ones(n), (np.arange(n), (np.arange(n) + 1) % n)))
    mdp = tb.MDP.from_arrays(moves, damage=1, terminal=[] if closed else [n - 1])
    expected = np.full(n, np.inf) if closed else np.arange(n)[::-1]
    np.testing.assert_array_equal(tb.minimal_budget(mdp)[:, 0], expected)


def finite_horizon_values(mdp, budget, discount, steps):
    """(S, budget + 1): backward induction with an infinite loss for overspending."""
    table = outcomes(mdp)
    value = np.zeros((mdp.states, budget + 1)).tolist()

    def q(pair, k):
        return sum(
            -np.inf if d > k else p * (r if done else r + discount * value[after][k - d])
            for after, p, r, d, done in table[pair]
        )

    for _ in range(steps):
        value = [[max(q((s, a), k) for a in range(mdp.actions)) for k in range(budget + 1)] for s in range(mdp.states)]
    return value


def test_solve_is_optimal_and_never_exceeds_its_budget():
    spent_all = 0
    for seed in range(60):
        mdp, budget = random_mdp(seed), seed % 4
        policy = tb.solve(mdp, budget, discount=0.6)
        np.testing.assert_allclose(policy.q.max(2), finite_horizon_values(mdp, budget, 0.6, 45), atol=1e-8)
        if brute_budget(mdp)[0].min() > budget:
            with pytest.raises(FlipsafeError, match="No action in state 0"):
                tb.simulate(mdp, policy, 1)
        else:
            worst = tb.simulate(mdp, policy, 200, horizon=30).damage.max()
            assert worst <= budget
            spent_all += worst == budget > 0
    assert spent_all >= 5


@pytest.mark.parametrize("p", [1, 0.6])
def test_the_chain_has_its_known_optima(p):
    assert tb.solve(tb.chain(p), 5, discount=1).value[0] == pytest.approx(5 / p)
    best = tb.expectation_lp(tb.chain(p), 5, discount=1)
    assert (best.value, best.damage, best.policy[0, 0]) == pytest.approx((5 / p, 5, 5 / (5 + p)))
    played = tb.simulate(tb.chain(p), best.policy, 20_000)
    assert (played.damage > 5).mean() == pytest.approx((5 / 6) ** 6, abs=0.012)


def test_undiscounted_values_are_exact_on_a_slow_random_walk():
    n = 200
    s = np.arange(n + 1)[:, None]
    after = (s + np.array([-1, 1])).clip(0, n)
    walk = tb.MDP(n + 1, 1, state=s, action=0, next_state=after, probability=0.5, reward=1, terminal=[0, n])
    np.testing.assert_allclose(tb.solve(walk, discount=1).value, (s * (n - s)).ravel(), rtol=1e-9)


def policy_values(mdp, policy, discount):
    """Expected discounted (return, damage) from state 0."""
    moves, gains = np.zeros((mdp.states, mdp.states)), np.zeros((mdp.states, 2))
    for (s, a), rows in outcomes(mdp).items():
        for after, p, r, d, done in rows:
            moves[s, after] += policy[s, a] * p * (not done)
            gains[s] += policy[s, a] * p * np.array([r, d])
    return np.linalg.solve(np.eye(mdp.states) - discount * moves, gains)[0]


@pytest.mark.parametrize("discount", [0.8, 0.9995])
def test_the_lp_equals_the_best_mixture_of_all_deterministic_policies(discount):
    binding = 0
    for seed in range(40):
        mdp = random_mdp(seed)
        choices = itertools.product(np.eye(mdp.actions), repeat=mdp.states)
        returns, damage = np.array([policy_values(mdp, np.array(c), discount) for c in choices]).T
        limit = 0.7 * damage.min() + 0.3 * damage[returns.argmax()] + 1e-9
        expected = -linprog(-returns, [damage], [limit], [np.ones_like(damage)], [1]).fun
        best = tb.expectation_lp(mdp, limit, discount)
        assert best.value == pytest.approx(expected, rel=1e-6, abs=1e-6)
        assert policy_values(mdp, best.policy, discount) == pytest.approx(best[1:], rel=1e-6, abs=1e-6)
        assert best.damage <= limit + 1e-6
        binding += expected < returns.max() - 1e-3
        if damage.min() > 0.01:
            with pytest.raises(FlipsafeError, match="No policy"):
                tb.expectation_lp(mdp, 0.9 * damage.min(), discount)
    assert binding >= 10


@pytest.mark.parametrize(("slip", "limit"), [(0, 0), (0.3, 0.01), (0.3, 0.03)])
def test_the_lp_equals_the_simplex_method_on_a_grid(slip, limit):
    mdp = tb.grid(["S........", ".........", "..OOOO.O.", "......G..", "........."], slip)
    reward, damage = mdp.mean(mdp.reward).ravel(), mdp.mean(mdp.damage).ravel()
    flow = np.eye(mdp.states).repeat(4, 1) - 0.95 * mdp.kernel.toarray().T
    expected = -linprog(-reward, [damage], [limit], flow, mdp.start).fun
    best = tb.expectation_lp(mdp, limit, 0.95)
    assert policy_values(mdp, best.policy, 0.95) == pytest.approx([expected, limit], abs=1e-6)


def test_the_lp_on_a_loop_longer_than_the_discount_sees():
    s = np.arange(2000)[:, None]
    loop = tb.MDP(2000, 2, state=s, action=[0, 1], next_state=(s + 1) % 2000, reward=[3, 1], damage=[1, 0])
    assert tb.expectation_lp(loop, 5, discount=0.95)[1:] == pytest.approx((20 + 2 * 5, 5))


def test_undiscounted_problems_without_an_answer_are_refused():
    with pytest.raises(FlipsafeError, match="never ends"):
        tb.solve(tb.chain(0), 1, discount=1)
    with pytest.raises(FlipsafeError, match="no solution"):
        tb.expectation_lp(tb.chain(0), 1, discount=1)
    # State 1 has a paying loop, but the way there costs a unit of damage and pays nothing.
    detour = tb.MDP(
        2,
        2,
        state=[0, 0, 1, 1],
        action=[0, 1, 0, 1],
        next_state=1,
        reward=[0, 0, 1, 0],
        damage=[1, 0, 1, 0],
        done=[0, 1, 0, 1],
    )
    with pytest.raises(FlipsafeError, match="attains"):
        tb.expectation_lp(detour, 2, discount=1)
