"""What acts, against torch modules and worked numbers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from policy_zoo import MULTI, Leaky, module, neural, pair, shielded
from scipy.special import softmax

from flipsafe import FlipsafeError
from flipsafe.models.config import ACTIVATIONS, CNN, GRU, MLP, InputSpec
from flipsafe.policies.barriers import action_grid
from flipsafe.policies.base import Context
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.networks import Mlp, snapshot


def decision(policy, count, sample=True):
    context = Context.begin(count, policy.action_space, np.random.default_rng(0), sample, policy.state_size)
    return policy.decide(np.zeros((count, 6), np.float32), context)


def giving(policy, outputs):
    return replace(policy, network=Mlp([np.zeros((6, len(outputs)), np.float32)], [np.float32(outputs)]))


@pytest.mark.parametrize(
    "model", [*(MLP(name, norm) for name in ACTIVATIONS for norm in (False, True)), GRU(), CNN(), Leaky()], ids=repr
)
def test_a_snapshot_gives_what_the_module_gave_and_updates_leave_it_alone(model):
    rng, inputs = np.random.default_rng(0), InputSpec(8, (2, 3))
    learner = module(rng, model, inputs, 3)
    flat = torch.nn.utils.parameters_to_vector(learner.parameters()).detach()
    torch.nn.utils.vector_to_parameters(flat, learner.parameters())
    x, state = np.float32(rng.normal(0, 3, (20, 8))), np.float32(rng.random((20, learner.state_size)))
    expected, memory = learner(torch.tensor(x), torch.tensor(state))
    weights = {name: tensor.numpy().copy() for name, tensor in learner.state_dict().items()}

    network = snapshot(learner, model, inputs, (8, 6))
    flat += 1
    before = state.copy()
    out, next_state = network.forward(x, state)
    np.testing.assert_allclose(out, expected.detach(), atol=1e-5)
    assert next_state is None if not learner.state_size else np.allclose(next_state, memory.detach(), atol=1e-6)
    np.testing.assert_equal(network.state_dict(), weights)
    assert isinstance(network, Mlp) == (type(model) is MLP) and (state == before).all() and learner.training


def test_each_component_is_drawn_from_its_own_softmax():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=11)
    made = decision(giving(neural(rng, MULTI), logits), 20_000)
    assert (made.action.reshape(-1, 4) == made.extras["sample"] + [-1, 0, 5, 0]).all()
    for drawn, own in zip(made.extras["sample"].T, np.split(logits, [3, 5, 7]), strict=True):
        assert np.bincount(drawn) / 20_000 == pytest.approx(softmax(own), abs=0.012)


def test_a_shield_that_allows_everything_leaves_components_as_drawn():
    rng = np.random.default_rng(0)
    policy, grid = neural(rng, MULTI), action_grid(MULTI, 3)
    assert len(np.unique(grid, axis=0)) == 48 and all(map(MULTI.contains, grid))
    assert (decision(shielded(rng, policy, threshold=1.0), 99).action == decision(policy, 99).action).all()


def test_a_squashed_gaussian_clamps_its_spread_and_fills_the_box():
    made = decision(giving(neural(np.random.default_rng(0), squash=True), [0.5, -1, 9, -9]), 20_000)
    draw = made.extras["sample"]
    assert draw.std(0) == pytest.approx(np.exp([1, -5]), rel=0.02) and draw.mean(0) == pytest.approx(
        [0.5, -1], abs=0.05
    )
    np.testing.assert_allclose(made.action, [0, 5] + np.tanh(draw) * [1, 3], atol=1e-5)


def test_a_narrow_integer_box_has_its_true_centre():
    policy = giving(neural(np.random.default_rng(0), spaces.Box(100, 200, (1,), np.uint8)), [0])
    assert decision(policy, 1, sample=False).action.tolist() == [[150]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_budget_is_counted_in_units_whatever_the_rounding(dtype):
    rng = np.random.default_rng(0)
    barrier, spent = shielded(rng, neural(rng), 30, unit=0.01).barrier, np.cumsum(np.full(32, 0.01, dtype))
    assert barrier.left(spent).tolist() == [*range(29, -1, -1), 0, 0]
    assert barrier.left(np.array([0, 0.001, 0.295], dtype)).tolist() == [30, 29, 0]
    left, over = neural(rng, budget=0.3).budget_inputs(spent).T
    assert over.tolist() == [0] * 30 + [4] * 2 and left[[14, 29, 31]] == pytest.approx([0, -2, -2], abs=1e-5)


def test_a_negative_cost_gives_no_budget_back():
    policy = neural(np.random.default_rng(0), budget=2.0)

    def last_action(costs):
        policy.reset(sample=False)
        return [policy.act(np.zeros(6), cost) for cost in costs][-1].tolist()

    assert last_action([0, 1, -1]) == last_action([7, 1, 0]) != last_action([0, 0, 0])
    with pytest.raises(FlipsafeError, match="cost is NaN"):
        last_action([0, np.nan])


@pytest.mark.parametrize("coin", ["episode", "step"])
def test_a_member_with_memory_acts_as_it_would_alone(coin):
    rng = np.random.default_rng(0)
    members = [neural(rng, repeat=2, model=model) for model in (GRU(), Leaky())]
    mixture, picks = Mixture(members, [0.5, 0.5], coin), []
    for seed in range(4):
        for policy in (mixture, *members):
            policy.reset(seed, sample=False)
        for obs in rng.normal(size=(12, 6)):
            action = mixture.act(obs)
            picks.append([np.allclose(member.act(obs), action) for member in members].index(True))
    by_episode = np.reshape(picks, (4, 12))
    assert 0 < by_episode.mean() < 1 and by_episode.std(1).any() == (coin == "step")


def test_leaves_carry_their_chance_of_acting():
    rng = np.random.default_rng(0)
    inner, lone = pair(rng, "step"), neural(rng)
    weights, leaves = zip(*Mixture([inner, lone], [0.5, 0.5]).leaves(), strict=True)
    assert weights == pytest.approx([0.15, 0.35, 0.5]) and list(leaves) == [*inner.members, lone]
