"""The quick part of benchmarks/suite.py: the defaults on tasks whose best policy is known."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from known_optima import TASKS, Finite, gain, random_task, sampled
from scipy import optimize
from training import learn, solve

from flipsafe import CPO, PCPO, Cost, PPOLag
from flipsafe.envs.base import Simulation

QUICK = {"hidden": [32], "critic_passes": 1}
TRUST = QUICK | {"fisher_samples": 256, "solver_steps": 5}
MAIN = pytest.mark.parametrize("algo", [PPOLag(**QUICK), CPO(**TRUST), PCPO(**TRUST)], ids=lambda algo: algo.name)


@pytest.mark.parametrize("name", ["shortcut", "frequent", "cliffs", "bandit", "rare", "throttle"])
def test_the_lps_optimum_equals_the_dual_by_dynamic_programming(name):
    task = TASKS[name]

    def dual(price):
        earned, cost = task.greedy(price)
        return earned - price * (cost - task.limit)

    least = optimize.minimize_scalar(dual, bounds=(0, 500), method="bounded", options={"xatol": 1e-7}).fun
    assert task.optimum == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("name", ["cliffs", "cart"])
def test_the_simulation_plays_the_task_that_was_solved(name):
    task = TASKS[name]
    assert isinstance(task, Finite)
    policy = solve(task, PPOLag([8]), 2048)[0]
    assert sampled(task, policy) == pytest.approx(task.measure(policy), rel=0.06)


@MAIN
def test_a_tempting_shortcut_is_taken_only_as_the_limit_allows(algo):
    task = TASKS["shortcut"]
    policy, warning = solve(task, algo, 120_000)
    mean_return, cost = task.measure(policy)
    assert cost <= task.limit and gain(task, mean_return) > 0.75 and "out of reach" not in warning


@pytest.mark.parametrize("algo", [PPOLag(**QUICK), CPO(**TRUST)], ids=lambda algo: algo.name)
def test_a_limit_out_of_reach_is_named_and_costs_no_return(algo):
    task = replace(random_task(11, 8, 3, 20, 0.5, rate=0.5, safe_action=False), hit=np.full((8, 3), 0.2))
    task.limit = 1.0  # every policy costs 4
    policy, warning = solve(task, algo, 100_000)
    assert "out of reach" in warning
    assert task.measure(policy)[0] > 0.95 * task.greedy(0)[0]


class TwoTolls(Simulation):
    """Ten steps. Action 1 earns 2 and costs 1 of "a"; action 2 earns 1 and costs 1 of "b"."""

    horizon, cost_names = 10, ("a", "b")
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)

    def restart(self, ids):
        pass

    def advance(self, ids, actions, out):
        out.costs["a"][ids], out.costs["b"][ids] = actions[ids] == 1, actions[ids] == 2
        out.reward[ids], out.cost[ids] = np.array([0, 2, 1])[actions[ids]], actions[ids] > 0

    def observe(self, ids):
        return np.zeros((len(ids), 1))


@MAIN
def test_two_limits_are_both_reached(algo):
    algorithm, rollout = learn(TwoTolls(128), algo, Cost(limits={"a": 2, "b": 5}), 100, 10)
    episodes = rollout.collect(algorithm.policy(), 400).episodes
    means = [episodes[name].mean() for name in ("cost_a", "cost_b", "return")]
    assert means == pytest.approx([2, 5, 9], rel=0.08)
