"""The learners, against brute force, the exact solvers and their own sample bounds."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from tabular_cases import brute_budget, random_mdp

from flipsafe.algos import tabular as tb


def simulator(mdp):
    def sample(state, action, rng):
        i = mdp.draw(state * mdp.actions + action, rng)
        return mdp.next_state[i], mdp.reward[i], mdp.damage[i], mdp.done[i]

    return tb.Simulator(mdp.states, mdp.actions, sample)


def test_the_barrier_update_on_a_boolean_table():
    unsafe = np.zeros((2, 2), bool)
    tb.barrier_update(unsafe, 1, 0, 0, damage=True, done=False)
    tb.barrier_update(unsafe, 0, 0, 1, damage=False, done=False)
    assert unsafe.tolist() == [[False, False], [True, False]]
    tb.barrier_update(unsafe, 1, 1, 0, damage=True, done=True)
    tb.barrier_update(unsafe, 0, 0, 1, damage=False, done=False)
    tb.barrier_update(unsafe, 0, 1, 1, damage=False, done=True)
    tb.barrier_update(unsafe, 1, 1, 0, damage=False, done=False)
    assert unsafe.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize("budget", [0, 3])
def test_learned_budgets_rise_to_brute_force_and_never_pass_it(budget):
    for seed in range(100):
        mdp = random_mdp(seed)
        exact = np.minimum(brute_budget(mdp), budget + 1)
        for samples in (3, 10, 40):
            assert (tb.learn_barrier(mdp, samples, budget=budget, seed=seed).need <= exact).all()
            assert (tb.assured_q_episodic(mdp, samples, budget=budget, horizon=20).barrier.need <= exact).all()
        learned = tb.learn_barrier(mdp, 3000, budget=budget, seed=seed)
        np.testing.assert_array_equal(learned.need, exact)
        np.testing.assert_array_equal(learned.unsafe, exact > budget)


def test_the_barrier_is_learned_within_its_bounds():
    one_pair = tb.MDP(1, 1, state=0, action=0, next_state=0, probability=[0.9, 0.1], damage=[0, 1])
    assert tb.barrier_samples(1, 1, mu=0.1, lag=1) in (20, 21)
    for mdp in [one_pair, *map(random_mdp, range(12))]:
        facts = (mdp.states, mdp.actions, tb.smallest_probability(mdp), tb.lag(mdp))
        runs = [tb.learn_barrier(mdp, tb.barrier_samples(*facts, delta=0.05), seed=s) for s in range(40)]
        assert np.mean([np.array_equal(run.unsafe, brute_budget(mdp) > 0) for run in runs]) >= 0.95
        assert np.mean([run.marked_at.max() for run in runs]) <= tb.barrier_samples(*facts)


def test_the_kernel_builder_gives_the_true_budgets():
    assert tb.kernel_samples(10, 4, mu=0.25, delta=0.01) == 46  # 4 log(80,000) = 45.2
    for seed in range(40):
        mdp = random_mdp(seed)
        samples = tb.kernel_samples(mdp.states + 1, mdp.actions, tb.smallest_probability(mdp), 0.001)
        built = tb.build_kernel(simulator(mdp) if seed % 4 == 0 else mdp, samples, seed=seed)
        np.testing.assert_array_equal(tb.minimal_budget(built), brute_budget(mdp))


@pytest.mark.parametrize("wrap", [lambda mdp: mdp, simulator])
def test_the_kernel_builder_estimates_frequencies(wrap):
    built = tb.build_kernel(wrap(tb.chain(0.6)), 1500)
    assert 0 < abs(built.mean(built.damage)[0, 0] - 0.6) < 0.04
    assert built.mean(built.reward)[0] == pytest.approx([1, 0])


def test_generative_q_learning_finds_the_optimal_values_and_keeps_its_budget():
    for seed in range(30):
        mdp, budget = random_mdp(seed), seed % 3
        policy = tb.assured_q_generative(mdp, 100_000, budget=budget, discount=0.5, seed=seed).policy
        np.testing.assert_allclose(policy.q, tb.solve(mdp, budget, discount=0.5).q, atol=0.3)
        if brute_budget(mdp)[0].min() <= budget:
            assert tb.simulate(mdp, policy, 100, horizon=30).damage.max() <= budget


def test_a_simulator_is_never_asked_for_a_marked_pair():
    asked = []

    def sample(state, action, rng):
        asked.append(action)
        return 0, 1.0, action == 0, False

    learned = tb.assured_q_generative(tb.Simulator(1, 2, sample), 300, discount=0.5)
    assert (asked.count(0), asked.count(1)) == (1, 299)
    assert learned.policy.q[0, 0] == pytest.approx([-np.inf, 2], abs=0.01)


@pytest.mark.parametrize("wrap", [lambda mdp: mdp, tb.TabularEnv])
def test_the_episodic_learner_spends_the_whole_budget_on_the_chain(wrap):
    learned = tb.assured_q_episodic(wrap(tb.chain(0.6)), 150, budget=5, discount=0.95)
    assert learned.episodes.damage.max() == 5
    assert set(tb.simulate(tb.chain(0.6), learned.policy, 100).damage) == {5}


def test_the_assured_learner_touches_each_wall_at_most_once():
    aisle = tb.aisle()
    for seed in range(5):
        assured, plain = (learn(aisle, 2000, seed=seed) for learn in (tb.assured_q_episodic, tb.q_learning))
        assert assured.episodes.damage.sum() == assured.barrier.unsafe.sum() <= 31
        assert plain.episodes.damage.sum() > 100
        assert tb.simulate(aisle, assured.policy, 1).returns == [10]


def test_a_penalty_teaches_plain_q_learning_to_stop():
    assert tb.q_learning(tb.chain(), 50, horizon=20).policy.act(0) == 0
    assert tb.q_learning(tb.chain(), 50, horizon=20, penalty=2).policy.act(0) == 1


def test_a_time_out_is_not_a_safe_ending():
    # The only action leads from 0 to 1, which is doomed; every episode is cut after one step.
    mdp = tb.MDP(2, 1, state=[0, 1], action=0, next_state=1, damage=[0, 1], start=[0.5, 0.5])
    assert tb.assured_q_episodic(tb.TabularEnv(mdp, horizon=1), 30).barrier.unsafe.all()


class Ledge(gymnasium.Env):
    """Positions 5 to 7. Action -1 steps on and pays; from 7 it also falls. Action 0 stops."""

    observation_space = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Discrete(2)])
    action_space = spaces.Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        self.x = 5
        return (5, 1), {}

    def step(self, action):
        falls = action == -1 and self.x == 7
        self.x = min(self.x - action, 7)
        return (self.x, 1), -action, action == 0 or falls, False, {"cost": 0.3 * falls}


def test_policies_speak_the_spaces_of_their_environment():
    learned = tb.assured_q_episodic(Ledge(), 100, epsilon=0.5)
    assert [learned.policy.act((x, 1)) for x in (5, 6, 7)] == [-1, -1, 0]
    assert learned.episodes.damage.sum() == 1
