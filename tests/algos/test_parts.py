"""The pieces of the learners, each against an independent computation."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions

from flipsafe.algos import PPOLag
from flipsafe.algos.common.advantages import gae
from flipsafe.algos.common.batch import Problem
from flipsafe.algos.common.critic import Critic
from flipsafe.algos.common.fisher import conjugate_gradient, fisher_product
from flipsafe.algos.common.replay import Reservoir
from flipsafe.algos.ppo_lag import clipped_surrogate
from flipsafe.models.actor import Actor
from flipsafe.models.network import Adam
from flipsafe.models.normalizer import RunningMeanStd
from flipsafe.policies.base import Context
from flipsafe.risk.measures import Cost

BOX = Problem(spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)), Cost())
MENU = Problem(spaces.Box(-1, 1, (3,)), spaces.Discrete(4), Cost(), action_set=np.arange(4))


def random_actor(problem):
    actor = Actor(problem, [5], 0.5, np.random.default_rng(0))
    actor.network.flat.detach().normal_(0, 0.5, generator=torch.Generator().manual_seed(0))
    inputs = torch.randn(20, 3, generator=torch.Generator().manual_seed(1))
    return actor, inputs, torch.empty(20, 0)


def reference(problem, parameters):
    if problem is MENU:
        return distributions.Categorical(logits=parameters)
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


@pytest.mark.parametrize("problem", [BOX, MENU])
def test_distributions_equal_torchs(problem):
    actor, inputs, barred = random_actor(problem)
    old, new = actor(inputs, barred), actor(-inputs, barred) * 1.3
    p, q = reference(problem, old), reference(problem, new)
    choice = p.sample()
    torch.testing.assert_close(actor.distribution.log_prob(old, choice), p.log_prob(choice))
    torch.testing.assert_close(actor.distribution.entropy(old), p.entropy())
    torch.testing.assert_close(actor.distribution.kl(old, new), distributions.kl_divergence(p, q))


@pytest.mark.parametrize("problem", [BOX, MENU])
def test_the_fisher_product_equals_the_dense_hessian_of_the_kl(problem):
    actor, inputs, barred = random_actor(problem)
    old = reference(problem, actor(inputs, barred).detach())
    dense = torch.autograd.functional.hessian(
        lambda flat: distributions.kl_divergence(old, reference(problem, actor(inputs, barred, flat))).mean(),
        actor.network.flat.detach(),
    ) + 0.1 * torch.eye(len(actor.network.flat))
    product = fisher_product(actor, inputs, barred, 0.1)
    torch.testing.assert_close(torch.stack([product(v) for v in torch.eye(len(dense))]), dense, atol=1e-4, rtol=1e-4)
    target = torch.linspace(-1, 1, len(dense))
    solution = conjugate_gradient(product, target, 200)
    torch.testing.assert_close(solution, torch.linalg.solve(dense, target), atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("problem", [BOX, MENU])
def test_the_numpy_policy_samples_the_torch_distribution(problem):
    actor, inputs, barred = random_actor(problem)
    expected = reference(problem, actor(inputs, barred).detach()[:1])
    context = Context.begin(40_000, problem.action_space, np.random.default_rng(0))
    choice = actor.policy().decide(inputs[:1].numpy().repeat(40_000, 0), context).extras["sample"]
    if problem is MENU:
        assert np.bincount(choice) / 40_000 == pytest.approx(expected.probs[0].numpy(), abs=0.01)
    else:
        assert choice.mean(0) == pytest.approx(expected.mean[0].numpy(), abs=0.03)
        assert choice.std(0) == pytest.approx(expected.stddev[0].numpy(), rel=0.02)


def test_the_clipped_surrogate_on_worked_numbers():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([2.0, -2, 2, -2])
    assert clipped_surrogate(ratio.log(), advantage, 0.2) == pytest.approx((2.4 - 3 + 1 - 1.6) / 4)


def test_adam_equals_torchs():
    own, theirs = (torch.tensor([0.1, -0.3], requires_grad=True) for _ in range(2))
    adam, optimizer = Adam(own), torch.optim.Adam([theirs], 0.01, eps=1e-7)
    for _ in range(5):
        adam.descend(own.square().sum(), 0.01)
        optimizer.zero_grad()
        theirs.square().sum().backward()
        optimizer.step()
    torch.testing.assert_close(own, theirs)


def test_moments_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal([0, 5, 9.81], [1, 100, 0], (6, 10, 4, 3)).astype("f")
    moments = RunningMeanStd(BOX)
    for batch in data:
        moments.add(batch)
    standard = moments.normaliser()(data.reshape(-1, 3))
    assert standard.mean(0) == pytest.approx(0, abs=1e-5)
    assert standard.std(0) == pytest.approx([1, 1, 0], abs=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_critic_learns_values_in_any_units(scale):
    critic = Critic(BOX, PPOLag(hidden=[16], critic_lr=0.02), 3, 2, np.random.default_rng(0))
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
