"""What keeps PPO-Lagrangian steady once its Gaussian is narrow."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from toy_tasks import Dial, Temptation
from training import learn

from flipsafe.algos import PPOLag
from flipsafe.risk.measures import Cost


def next_updates(algorithm, rollout, count, progress):
    return [algorithm.update(rollout.collect(algorithm.policy(), 4), progress) for _ in range(count)]


@pytest.mark.parametrize("kl", [0.0, 0.002])
def test_the_learning_rate_gives_way_to_the_kl(kl):
    config = PPOLag([16], lr=0.01, initial_std=0.05, entropy=0, kl=kl)
    algorithm, rollout = learn(Dial(128), config, Cost(0.49), 0, 4)
    moved = np.mean([metrics["policy/kl"] for metrics in next_updates(algorithm, rollout, 40, 0.0)[20:]])
    assert kl / 3 < moved < 3 * kl if kl else moved > 0.02


def test_a_narrow_gaussian_is_not_rounded():
    # Rounding would set the policy that rates an action apart from the one that drew it.
    algorithm, rollout = learn(Dial(128), PPOLag([16], lr=1e-9, initial_std=1e-3), Cost(0.49), 0, 4)
    algorithm.dtype = torch.bfloat16
    algorithm.actor.network.head.bias.detach()[0] = 0.7001  # the mean action, which bfloat16 holds to within 0.002
    slopes = []
    algorithm.optimizer.step = lambda loss, lr: slopes.append(
        torch.autograd.grad(loss, algorithm.distribution.log_std)[0]
    )
    next_updates(algorithm, rollout, 1, 0.0)
    # The reward is linear in the action, so the width does not change it.
    assert abs(torch.stack(slopes)[:, -1].mean()) < 0.3


@pytest.mark.parametrize("settle", [0.5, 1.0])
def test_once_settled_the_inputs_stay_and_risk_gets_no_dearer(settle):
    algorithm, rollout = learn(Temptation(64), PPOLag([16], settle=settle), Cost(3), 0, 4)
    next_updates(algorithm, rollout, 10, 0.4)
    mean, price = (
        algorithm.policy().normaliser.mean,
        algorithm.lagrangian.variance[0] / algorithm.lagrangian.variance[1],
    )
    batch = rollout.collect(algorithm.policy(), 4)
    algorithm.update(replace(batch, columns=batch.columns | {"return": 100 * batch.columns["return"]}), 0.6)
    assert np.array_equal(algorithm.policy().normaliser.mean, mean) == (settle < 0.6)
    assert (algorithm.lagrangian.variance[0] / algorithm.lagrangian.variance[1] <= price) == (settle < 0.6)
