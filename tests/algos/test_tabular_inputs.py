"""The ways in and out of an MDP, and what is refused."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from scipy import sparse
from tabular_cases import outcomes

from flipsafe.algos import tabular as tb
from flipsafe.errors import FlipsafeError
from flipsafe.tabular.envs import Numbering

LOOPS = np.tile(np.eye(2)[:, None], (1, 2, 1))


def test_dense_and_sparse_arrays_give_the_same_mdp():
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(4), (4, 3))
    reward, damage = rng.normal(size=moves.shape), rng.choice([0, 0.3, 1], moves.shape)
    dense = tb.MDP.from_arrays(moves, reward, damage)
    np.testing.assert_allclose(dense.kernel.toarray(), moves.reshape(12, 4))
    np.testing.assert_allclose(dense.mean(dense.reward), (moves * reward).sum(2))
    np.testing.assert_allclose(dense.mean(dense.damage), (moves * damage).sum(2))
    for kind in (sparse.csr_array, sparse.coo_matrix):
        packed = tb.MDP.from_arrays(*(kind(x.reshape(12, 4)) for x in (moves, reward, damage)))
        assert outcomes(packed) == outcomes(dense)
    by_pair = tb.MDP.from_arrays(moves, reward[..., 0], damage[..., 0])
    np.testing.assert_allclose(by_pair.mean(by_pair.damage), damage[..., 0])


def test_a_policy_for_the_slippery_lake_never_falls_in_the_real_one():
    env = gymnasium.make("FrozenLake8x8-v1", max_episode_steps=2000)
    holes = env.unwrapped.desc.ravel() == b"H"
    policy = tb.solve(tb.from_gym(env, lambda s, a, after, r, done: holes[after]))
    for seed in range(20):
        (obs, _), over = env.reset(seed=seed), False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
            over = terminated or truncated
        assert reward == 1


def test_a_cliff_is_damage_without_an_ending():
    mdp = tb.from_gym(gymnasium.make("CliffWalking-v1"), lambda s, a, after, r, done: r == -100)
    assert tb.minimal_budget(mdp)[36].tolist() == [0, 1, 0, 0]
    assert tb.simulate(mdp, tb.solve(mdp), 1).returns == [-13]


def test_the_env_follows_gymnasium_and_the_policy_counts_its_budget():
    env, policy = tb.TabularEnv(tb.chain(0.6)), tb.solve(tb.chain(0.6), 3)
    check_env(env, skip_render_check=True)
    for seed in range(5):
        (obs, _), costs, done = env.reset(seed=seed), [0.0], False
        policy.reset()
        while not done:
            obs, _, done, _, info = env.step(policy.act(obs, cost=costs[-1]))
            costs.append(info["cost"])
        assert sum(costs) == 3


def test_the_examples_have_the_stated_barriers():
    assert tb.minimal_budget(tb.chain())[0].tolist() == [1, 0]
    slippery, firm = tb.grid(), tb.grid(["SO", ".G"], slip=0)
    assert tb.unsafe_pairs(slippery)[~slippery.terminal].all()
    assert np.argwhere(tb.unsafe_pairs(firm)).tolist() == [[0, 3]]
    assert tb.unsafe_pairs(tb.aisle(3, 15)).sum() == 2 * 14 + 3
    assert tb.smallest_probability(slippery) == pytest.approx(0.025)


def test_multi_discrete_values_are_numbered_one_to_one():
    space = spaces.MultiDiscrete([[2, 3]], start=[[-1, 4]])
    numbering = Numbering(space)
    assert all(numbering.value(i) in space for i in range(6))
    assert [numbering.number(numbering.value(i)) for i in range(numbering.size)] == list(range(6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tb.MDP.from_arrays(LOOPS / 2), "state 0, action 0 sum to 0.5"),
        (lambda: tb.MDP.from_arrays(LOOPS * 0), "sum to 0"),
        (lambda: tb.MDP.from_arrays(LOOPS * np.nan), "Probabilities"),
        (lambda: tb.MDP.from_arrays(np.eye(2)), "dense"),
        (lambda: tb.MDP.from_arrays(LOOPS, reward=np.ones(3)), "reward must be"),
        (lambda: tb.MDP.from_arrays(LOOPS, reward=np.inf), "finite"),
        (lambda: tb.MDP.from_arrays(LOOPS, damage=2), "between 0 and 1"),
        (lambda: tb.MDP.from_arrays(LOOPS, start=2), "start"),
        (lambda: tb.MDP.from_arrays(LOOPS, start=[0.2, 0.2]), "start"),
        (lambda: tb.MDP(1, 1, state=0, action=0, next_state=-1), "next_state"),
        (lambda: tb.MDP(1, 1, state=[0, 0], action=[0, 0, 0], next_state=0), "differ in shape"),
        (lambda: tb.solve(tb.chain(), -1), "budget"),
        (lambda: tb.solve(tb.chain(), 10**9), "the limit is"),
        (lambda: tb.solve(tb.chain(), discount=1.1), "discount"),
        (lambda: tb.solve(tb.chain()).act(2), "not in Discrete"),
        (lambda: tb.expectation_lp(tb.chain(), np.nan), "limit"),
        (lambda: tb.simulate(tb.chain(), np.ones((2, 2)), 1), "sum to 1"),
        (lambda: tb.simulate(tb.aisle(), tb.solve(tb.chain()), 1), "The policy is for"),
        (lambda: tb.kernel_samples(2, 2, mu=0, delta=0.1), "mu"),
        (lambda: tb.grid(["S.", "."]), "layout"),
        (lambda: tb.TabularEnv(tb.chain()).step(2), "action"),
        (lambda: tb.from_gym(gymnasium.make("Blackjack-v1"), max), "no transition table"),
        (lambda: tb.assured_q_episodic(gymnasium.make("Blackjack-v1"), 1), "cost"),
        (lambda: tb.assured_q_episodic(gymnasium.make("CartPole-v1"), 1), "need Discrete"),
        (lambda: tb.learn_barrier(tb.Simulator(1, 1, lambda *_: (1, 0, 0, False)), 1), "next state 1"),
        (lambda: tb.learn_barrier(tb.Simulator(1, 1, lambda *_: (0, 0, np.nan, False)), 1), "cost"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(FlipsafeError, match=message):
        call()
