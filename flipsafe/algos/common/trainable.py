"""A policy while it learns: the actor, its optimisable parameters, and the statistics of its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch
from gymnasium import spaces

from flipsafe.algos.common.batch import Problem
from flipsafe.algos.common.observations import ObservationStatistics
from flipsafe.errors import FlipsafeError
from flipsafe.models.actor import Actor
from flipsafe.models.config import MLP, InputSpec
from flipsafe.models.devices import native
from flipsafe.models.distributions import Categorical, Distribution, Gaussian, MultiCategorical
from flipsafe.models.parameters import FlatParameters, seeded
from flipsafe.policies.arrays import Array
from flipsafe.policies.networks import snapshot
from flipsafe.policies.neural import BUDGET_INPUTS, NeuralPolicy, components
from flipsafe.policies.tensors import as_tensors
from flipsafe.state import Stateful


def distribution_for(problem: Problem, std: float) -> Distribution:
    if problem.action_set is not None:
        return Categorical(len(problem.action_set))
    if isinstance(problem.action_space, spaces.Box):
        return Gaussian(spaces.flatdim(problem.action_space), std)
    return MultiCategorical(components(problem.action_space)[0])


class TrainablePolicy(Stateful):
    """With a `budget`, the network also sees how much of it the episode has left."""

    saved = ("parameters", "statistics")

    def __init__(
        self,
        problem: Problem,
        hidden: Sequence[int],
        distribution: Distribution,
        budget: float | None,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.hidden, self.budget = problem, list(hidden), budget
        self.statistics = ObservationStatistics(problem)
        size = self.statistics.size + (0 if budget is None else BUDGET_INPUTS)
        self.inputs = InputSpec(size, problem.observation_space.shape or (size,))
        with seeded(rng):
            self.actor = Actor(problem.model.build(self.inputs, hidden), size, distribution)
        self.parameters = FlatParameters(self.actor, problem.device)
        self.distribution, self.state_size = distribution, self.actor.network.state_size
        if problem.init is not None:
            self._adopt(problem.init)

    def snapshot(self) -> NeuralPolicy:
        problem, distribution = self.problem, self.distribution
        return NeuralPolicy(
            problem.observation_space,
            problem.action_space,
            problem.repeat,
            self.statistics.normaliser(),
            snapshot(self.actor.network, problem.model, self.inputs, self.hidden),
            distribution.log_std.numpy(force=True).copy() if isinstance(distribution, Gaussian) else None,
            problem.action_set,
            self.budget,
        )

    def encoder(self) -> Callable[[np.ndarray, np.ndarray], Array]:
        """From observations and the costs so far to the actor's inputs, on the device, by the present statistics."""
        policy, device = self.snapshot(), self.problem.device
        if device == "cpu":
            return policy.inputs
        policy = replace(policy, normaliser=as_tensors(policy.normaliser, device))
        return lambda obs, spent: policy.inputs(native(obs, device), native(spent, device))

    @torch.no_grad()
    def _adopt(self, policy: NeuralPolicy) -> None:
        theirs, model = policy.network, self.problem.model
        if theirs.model != model:
            keys = " ".join(
                f"model.{key}={x}".replace("model.name", "model") for key, x in asdict(theirs.model).items()
            )
            raise FlipsafeError(f"The init policy has another model. Add {keys}.")
        if theirs.hidden != self.hidden:
            raise FlipsafeError(f"The init policy has other hidden layers. Add 'algo.hidden={theirs.hidden}'.")
        if theirs.outputs != self.distribution.outputs:
            raise FlipsafeError("The init policy and this run differ in how they draw actions.")
        weights = {name: torch.tensor(array) for name, array in theirs.state_dict().items()}
        if theirs.inputs.size != self.inputs.size:
            self._fit_budget_inputs(policy, weights)
        self.actor.network.load_state_dict(weights)
        self.statistics.adopt(policy.normaliser)
        if policy.log_std is not None and isinstance(self.distribution, Gaussian):
            self.distribution.log_std.copy_(torch.tensor(policy.log_std))

    def _fit_budget_inputs(self, policy: NeuralPolicy, weights: dict[str, torch.Tensor]) -> None:
        """Budget inputs that only one of the two networks has are dropped, or start with weights of zero."""
        if type(self.problem.model) is not MLP:
            raise FlipsafeError("Only one of the init policy and this run sees a budget. Use the init policy's risk.")
        first = "body.layers.0" if self.hidden else "head"
        given = weights[f"{first}.weight"]
        if policy.budget is not None:
            # What they gave while the whole budget was left.
            fresh = torch.tensor(policy.budget_inputs(np.zeros(1))[0])
            weights[f"{first}.bias"] += given[:, -BUDGET_INPUTS:] @ fresh
        weights[f"{first}.weight"] = torch.nn.functional.pad(given, (0, self.inputs.size - given.shape[1]))
