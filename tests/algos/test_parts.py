"""The pieces of the learners, each against an independent computation."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions

from flipsafe.algos import PPOLag, Problem, clipped_surrogate
from flipsafe.algos.common.advantages import gae
from flipsafe.algos.common.critic import Critic
from flipsafe.algos.common.fisher import conjugate_gradient, fisher_product
from flipsafe.algos.common.observations import ObservationStatistics
from flipsafe.algos.common.replay import Reservoir
from flipsafe.algos.common.trainable import TrainablePolicy, distribution_for
from flipsafe.models.config import MLP, InputSpec
from flipsafe.models.parameters import FlatParameters, Optimizer
from flipsafe.policies.base import Context
from flipsafe.risk.measures import Cost

BOX = Problem(spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)), Cost())
FINITE = Problem(spaces.Box(-1, 1, (3,)), spaces.Discrete(4), Cost(), action_set=np.arange(4))
MULTI = Problem(spaces.Box(-1, 1, (3,)), spaces.MultiDiscrete([3, 3]), Cost())


def random_policy(problem):
    policy = TrainablePolicy(problem, [5], distribution_for(problem, 0.5), None, np.random.default_rng(0))
    policy.parameters.flat.normal_(0, 0.5, generator=torch.Generator().manual_seed(0))
    return policy, torch.randn(20, 3, generator=torch.Generator().manual_seed(1))


def reference(problem, parameters):
    if problem is FINITE:
        return distributions.Categorical(logits=parameters)
    if problem is MULTI:
        return distributions.Independent(distributions.Categorical(logits=parameters.unflatten(1, (2, 3))), 1)
    return distributions.Independent(distributions.Normal(parameters[:, :2], parameters[:, 2:].exp()), 1)


@pytest.mark.parametrize("seed", range(20))
def test_gae_is_the_weighted_mean_of_n_step_returns(seed):
    rng = np.random.default_rng(seed)
    length, discount, trace = 12, 0.9, rng.choice([0, 0.7, 1])
    reward, value, final_value = rng.normal(size=(3, length + 1))
    end = rng.choice(["no", "terminated", "timed out"], length, p=[0.7, 0.15, 0.15])
    after = np.select([end == "terminated", end == "timed out"], [0, final_value[:-1]], value[1:])

    expected = []
    for t in range(length):
        last = next((k for k in range(t, length) if end[k] != "no"), length - 1)
        n_step = [
            sum(discount ** (i - t) * reward[i] for i in range(t, k + 1)) + discount ** (k + 1 - t) * after[k]
            for k in range(t, last + 1)
        ]
        weights = [(1 - trace) * trace**n for n in range(last - t)] + [trace ** (last - t)]
        expected.append(np.dot(weights, n_step) - value[t])
    assert gae(reward[:-1], value[:-1], after, end != "no", discount, trace) == pytest.approx(expected)


@pytest.mark.parametrize("problem", [BOX, FINITE, MULTI])
def test_distributions_equal_torchs(problem):
    policy, inputs = random_policy(problem)
    old, new = policy.actor(inputs), policy.actor(-inputs) * 1.3
    p, q = reference(problem, old), reference(problem, new)
    sample = p.sample()
    torch.testing.assert_close(policy.distribution.log_prob(old, sample), p.log_prob(sample))
    torch.testing.assert_close(policy.distribution.entropy(old), p.entropy())
    torch.testing.assert_close(policy.distribution.kl(old, new), distributions.kl_divergence(p, q))


@pytest.mark.parametrize("problem", [BOX, FINITE, MULTI])
def test_the_fisher_product_equals_the_dense_hessian_of_the_kl(problem):
    policy, inputs = random_policy(problem)
    actor, weights = policy.actor, policy.parameters
    old = reference(problem, actor(inputs).detach())

    def kl(flat):
        given = dict(zip(dict(actor.named_parameters()), weights.split(flat), strict=True))
        new = reference(problem, torch.func.functional_call(actor, given, inputs))
        return distributions.kl_divergence(old, new).mean()

    dense = torch.autograd.functional.hessian(kl, weights.flat.clone()) + 0.1 * torch.eye(len(weights.flat))
    product = fisher_product(weights, policy.distribution, actor(inputs), 0.1)
    torch.testing.assert_close(torch.stack([product(v) for v in torch.eye(len(dense))]), dense, atol=1e-4, rtol=1e-4)
    target = torch.linspace(-1, 1, len(dense))
    solution = conjugate_gradient(product, target, 200)
    torch.testing.assert_close(solution, torch.linalg.solve(dense, target), atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("problem", [BOX, FINITE])
def test_the_numpy_policy_samples_the_torch_distribution(problem):
    policy, inputs = random_policy(problem)
    expected = reference(problem, policy.actor(inputs).detach()[:1])
    context = Context.begin(40_000, problem.action_space, np.random.default_rng(0))
    choice = policy.snapshot().decide(inputs[:1].numpy().repeat(40_000, 0), context).extras["sample"]
    if problem is FINITE:
        assert np.bincount(choice) / 40_000 == pytest.approx(expected.probs[0].numpy(), abs=0.01)
    else:
        assert choice.mean(0) == pytest.approx(expected.mean[0].numpy(), abs=0.03)
        assert choice.std(0) == pytest.approx(expected.stddev[0].numpy(), rel=0.02)


def test_the_clipped_surrogate_on_worked_numbers():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([2.0, -2, 2, -2])
    assert clipped_surrogate(ratio, advantage, 0.2) == pytest.approx((2.4 - 3 + 1 - 1.6) / 4)


def test_steps_on_the_flat_vector_equal_those_on_the_modules_own_parameters():
    torch.manual_seed(0)
    theirs = MLP(layer_norm=True).build(InputSpec(3, (3,)), [4, 2])
    own, x = deepcopy(theirs), torch.randn(8, 3, generator=torch.Generator().manual_seed(0))
    flat, plain = Optimizer(FlatParameters(own, "cpu")), torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-7)
    for _ in range(5):
        flat.step((own(x) - 1).square().sum(), 0.01)
        plain.zero_grad()
        (theirs(x) - 1).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        plain.step()
    torch.testing.assert_close(own.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-4)


def test_moments_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal([0, 5, 9.81], [1, 100, 0], (6, 10, 4, 3)).astype("f")
    moments = ObservationStatistics(BOX)
    for batch in data:
        moments.add(batch)
    standard = moments.normaliser()(data.reshape(-1, 3))
    assert standard.mean(0) == pytest.approx(0, abs=1e-5)
    assert standard.std(0) == pytest.approx([1, 1, 0], abs=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_critic_learns_values_in_any_units(scale):
    config = PPOLag(hidden=[16], critic_lr=0.02, minibatch=1024)
    critic = Critic(BOX, config, MLP(), InputSpec(3, (3,)), 2, np.random.default_rng(0))
    inputs = torch.randn(256, 3, generator=torch.Generator().manual_seed(0))
    targets = torch.stack([scale * (inputs[:, 0] + 7), torch.zeros(256)], 1)
    for _ in range(30):
        critic.fit(inputs, targets, 1)
    values = critic.values(inputs)
    assert np.abs(values[:, 0] - targets[:, 0].numpy()).mean() < 0.05 * scale
    assert not values[:, 1].any()


def test_the_reservoir_keeps_old_and_new_rows_alike():
    reservoir, rng = Reservoir(2000, 1), np.random.default_rng(0)
    for batch in range(10):
        reservoir.add(np.full((1500, 1), batch), rng)
    assert np.bincount(reservoir.rows[:, 0].astype(int)) == pytest.approx([200] * 10, rel=0.25)


def test_the_reservoir_takes_only_the_room_that_it_needs():
    wide, rng = Reservoir(400_000, 20_000), np.random.default_rng(0)
    wide.add(np.ones((3, 20_000)), rng)
    assert wide.rows.nbytes < 1e6 and wide.capacity * 20_000 * 2 <= 2**30
    again = Reservoir(400_000, 20_000)
    again.load_state_dict(wide.state_dict())
    assert len(again.rows) == 3
    again.add(np.ones((2, 20_000)), rng)
    assert again.sample(50, rng).all()
