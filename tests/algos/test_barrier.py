"""The neural barrier against exact answers: the tabular B* and k*, and a pendulum's safe set."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from known_barriers import SMALL_GRID, TASKS, tangle, toll_road
from policies import constant_policy
from training import learn

from flipsafe.algos import Assured, PPOLag, tabular
from flipsafe.barrier.config import BarrierConfig
from flipsafe.barrier.counted import exact_targets
from flipsafe.barrier.targets import barrier_targets
from flipsafe.envs import catalog
from flipsafe.envs.examples import pendulum
from flipsafe.policies.barriers import Barrier, action_grid
from flipsafe.policies.base import Context
from flipsafe.policies.networks import Mlp
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Chance
from flipsafe.runner.evaluator import Evaluator


def assured(mdp, budget, updates=30, horizon=40):
    task = catalog.resolve("mdp", factory=partial(tabular.TabularEnv, mdp, horizon))
    env = catalog.make_env(task, 32, np.random.SeedSequence(0))
    return learn(env, Assured(), Chance(0, budget), updates, 24, BarrierConfig())


def learnt_budget(algorithm, mdp):
    """The smallest budget at which the network allows each pair; infinite if it never does."""
    policy = algorithm.policy()
    allowed = policy.barrier.danger(np.eye(len(mdp.terminal), dtype="f")) <= policy.threshold
    return np.where(allowed.any(1), allowed.argmax(1), np.inf)[~mdp.terminal]


def from_anywhere(mdp):
    """Starts in every state, so that every pair is met."""
    mdp.start = ~mdp.terminal / (~mdp.terminal).sum()
    return mdp


@pytest.mark.parametrize(
    ("mdp", "budget"),
    [
        (tabular.chain(1.0), 5),
        (tabular.chain(0.6), 5),
        (tabular.aisle(), 0),
        (tabular.grid(SMALL_GRID, slip=0), 1),
        (tabular.grid(SMALL_GRID, slip=0.4), 1),
        (toll_road(), 4),
    ],
    ids=["chain", "chain 0.6", "aisle", "grid", "slippery grid", "toll road"],
)
def test_the_network_recovers_the_exact_barrier_and_minimal_budget(mdp, budget):
    algorithm, _ = assured(from_anywhere(mdp), budget)
    exact = tabular.minimal_budget(mdp)[~mdp.terminal]
    learnt = learnt_budget(algorithm, mdp)
    assert (learnt == np.where(exact <= budget, exact, np.inf)).all()
    assert ((learnt > 0) == tabular.unsafe_pairs(mdp)[~mdp.terminal]).all()


@pytest.mark.parametrize("damage_probability", [1.0, 0.6])
def test_it_spends_its_whole_budget_and_no_more(damage_probability):
    algorithm, rollout = assured(tabular.chain(damage_probability), 5)
    rollout.collect(algorithm.policy(), 40)
    episodes = rollout.collect(algorithm.policy(), 300).episodes
    assert episodes["cost"].max() == 5
    assert episodes["return"].mean() == pytest.approx(5 / damage_probability, rel=0.06)


@pytest.mark.parametrize("name", ["wide_lake", "tangle", "tangle_budget"])
def test_slippery_cycles_do_not_make_safe_actions_look_unsafe(name):
    task = TASKS[name]
    algorithm, _ = learn(task.simulation(128, 0), Assured(), task.risk, 40, 32, BarrierConfig())
    assert task.mistakes(algorithm.policy()) == (0, 0) and not algorithm.warning()


@pytest.mark.parametrize("seed", range(20))
def test_targets_from_counts_give_the_minimal_budget(seed):
    mdp = tangle(seed, 12, 3, 0.3)
    outcomes = np.column_stack([*np.divmod(mdp.pair, 3), mdp.next_state, mdp.damage, ~mdp.done, mdp.probability])
    barred = exact_targets(torch.from_numpy(outcomes), 12, 3, 4, 0.04)[:, :-1] > 0.04
    assert (barred.numpy() == (tabular.minimal_budget(mdp)[:, None] > np.arange(5)[:, None])).all()


def test_exact_figures_of_a_policy_agree_with_its_episodes():
    task = TASKS["tangle_budget"]
    algorithm, rollout = learn(task.simulation(256, 0), PPOLag([8]), task.risk, 4, 30, BarrierConfig([8], anneal=0))
    policy = replace(algorithm.policy(), explore=0)
    rollout.collect(policy, task.horizon)
    episodes = rollout.collect(policy, 20 * task.horizon).episodes
    played = episodes["return"].mean(), (episodes["cost"] > task.budget).mean()
    assert task.measure(policy) == pytest.approx(played, rel=0.03)


def test_a_collapse_is_undone():
    mdp = from_anywhere(tabular.aisle(3, 4))
    algorithm, rollout = assured(mdp, 0, updates=1)
    critic = algorithm.critic
    critic.online.module.head.bias.detach().fill_(30)
    critic.target.flat.copy_(critic.online.flat)
    for update in range(60):
        critic.config.lr = 5e-3 if algorithm.restarts else 1e-9  # else it would unlearn the collapse in time
        algorithm.update(rollout.collect(algorithm.policy(), 24), update / 60)
    assert algorithm.restarts == 1 and not algorithm.warning()
    assert ((learnt_budget(algorithm, mdp) > 0) == tabular.unsafe_pairs(mdp)[~mdp.terminal]).all()


def test_it_says_so_where_everything_is_unsafe():
    algorithm, _ = assured(tabular.grid(SMALL_GRID, slip=0.4), 0)
    assert "everything unsafe" in algorithm.warning()


def test_the_pendulums_safe_set():
    env = pendulum.PendulumFromAnywhere(64, np.random.SeedSequence(0))
    algorithm, _ = learn(env, Assured(), Chance(0), 150, 32, BarrierConfig())
    policy = algorithm.policy()
    angle, speed, exact = pendulum.safe_set(81)
    obs = (np.stack([angle, speed], -1) / pendulum.SCALE).reshape(-1, 2).astype("f")
    learnt = (policy.barrier.danger(obs)[:, 0].min(1) <= policy.threshold).reshape(exact.shape)
    assert (learnt & exact).sum() / (learnt | exact).sum() > 0.85
    assert (learnt & ~exact).sum() / learnt.sum() < 0.02
    task = Evaluator(catalog.resolve("SafePendulum-v0"), [Chance()])
    assert task.play(policy, 200, np.random.SeedSequence(1)).mean(Chance()) < 0.02


def test_targets_on_worked_numbers():
    ahead = torch.tensor([[0.5, 0.2, 0.1]] * 4)
    targets = barrier_targets(ahead, torch.tensor([0, 1, 3, 1]), torch.tensor([0.9, 0.9, 0.9, 0]))
    torch.testing.assert_close(targets, torch.tensor([[0.45, 0.18, 0.09], [1, 0.45, 0.18], [1, 1, 1], [1, 0, 0]]))


@pytest.mark.parametrize(
    ("danger", "expected"), [([0.01, 0.01, 0.01], 1), ([0.01, 0.01, 0.2], 0), ([0.3, 0.6, 0.9], -1)]
)
def test_a_shield_takes_the_nearest_allowed_action_or_the_safest(danger, expected):
    policy = constant_policy(0.9)
    logits = np.log(np.float32(danger) / (1 - np.float32(danger)))
    barrier = Barrier(policy.normaliser, Mlp([np.zeros((1, 3), "f")], [logits]), action_grid(policy.action_space, 3))
    context = Context.begin(1, policy.action_space, np.random.default_rng(0))
    decision = Shielded(policy, barrier, 0.1).decide(np.zeros((1, 1), "f"), context)
    assert decision.action.item() == expected and decision.extras["intervened"].item() == (expected != 1)


def test_a_grid_of_many_dimensions_stays_small_and_within_bounds():
    box = spaces.Box(-0.4, 0.8, (17,))
    action_set = action_grid(box, 3)
    assert len(action_set) <= 256 and all(box.contains(action) for action in action_set)
