"""The policy as the updates see it: a torch network and its action distribution."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from flipsafe.algos.common.batch import Problem
from flipsafe.errors import FlipsafeError
from flipsafe.models.distributions import Categorical, Distribution, Gaussian
from flipsafe.models.network import Network
from flipsafe.models.normalizer import RunningMeanStd
from flipsafe.policies.neural import BUDGET_INPUTS, NeuralPolicy
from flipsafe.risk.measures import budget_of
from flipsafe.state import Stateful


class Actor(Stateful):
    saved = ("network", "moments")

    def __init__(self, problem: Problem, hidden: Sequence[int], std: float, rng: np.random.Generator) -> None:
        self.problem, self.budget = problem, budget_of(problem.risk)
        self.moments = RunningMeanStd(problem)
        self.inputs = self.moments.size + (0 if self.budget is None else BUDGET_INPUTS)
        self.distribution: Distribution = Gaussian() if problem.action_set is None else Categorical()
        outputs = spaces.flatdim(problem.action_space) if problem.action_set is None else len(problem.action_set)
        log_stds = outputs if problem.action_set is None else 0
        self.network = Network([self.inputs, *hidden, outputs], rng, problem.device, extra=log_stds)
        self.network.extra().detach().fill_(math.log(std))

    def __call__(self, inputs: Tensor, barred: Tensor, flat: Tensor | None = None) -> Tensor:
        """The distribution's parameters. `barred` is added to logits; it has no columns without a shield."""
        out = self.network(inputs, flat)
        if self.problem.action_set is None:
            return torch.cat([out, self.network.extra(flat).expand_as(out)], 1)
        return out + barred if barred.shape[1] else out

    def policy(self) -> NeuralPolicy:
        problem = self.problem
        log_std = self.network.extra().numpy(force=True).copy() if problem.action_set is None else None
        return NeuralPolicy(
            problem.observation_space,
            problem.action_space,
            problem.repeat,
            self.moments.normaliser(),
            self.network.export(),
            log_std,
            problem.action_set,
            self.budget,
        )

    def adopt(self, policy: NeuralPolicy) -> None:
        """Start from a saved policy. Budget inputs that only one of the two has are dropped or start at zero."""
        own = self.network.export()
        theirs = [weight.shape[1] for weight in policy.network.weights]
        if theirs[:-1] != [weight.shape[1] for weight in own.weights[:-1]]:
            raise FlipsafeError(f"The init policy has other hidden layers. Add 'algo.hidden={theirs[:-1]}'.")
        if theirs[-1] != own.weights[-1].shape[1] or (policy.action_set is None) != (self.problem.action_set is None):
            raise FlipsafeError("The init policy and this run differ in whether actions come from a finite set.")
        first, given = np.zeros_like(own.weights[0]), policy.network.weights[0]
        shared = min(len(first), len(given))
        first[:shared] = given[:shared]
        own.weights, own.biases = [first, *policy.network.weights[1:]], list(policy.network.biases)
        if len(given) > shared:
            # What the budget inputs gave while the whole budget was left.
            fresh = policy.budget_inputs(np.zeros(1))[0]
            own.biases[0] = own.biases[0] + fresh @ given[shared:]
        self.network.adopt(own)
        self.moments.adopt(policy.normaliser)
        if policy.log_std is not None:
            self.network.extra().detach().copy_(torch.tensor(policy.log_std))
