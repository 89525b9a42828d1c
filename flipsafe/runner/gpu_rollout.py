"""A rollout whose policy acts on a GPU, while the cores simulate into memory that the GPU reads directly."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from flipsafe.algos.common.batch import Batch
from flipsafe.envs.base import VecEnv
from flipsafe.models.devices import Graphs, generator
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded
from flipsafe.policies.tensors import Noise, TensorContext, as_tensors, refresh
from flipsafe.risk.measures import Risk
from flipsafe.runner.rollout import Rollout, Watcher

BUILT_IN = {NeuralPolicy, Shielded}


class GpuPolicy(Policy):
    """Answers arrays with arrays. Its tensors stay in place from one update to the next, so one graph serves all."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.twin: Any = None

    def follow(self, policy: NeuralPolicy | Shielded, rng: np.random.Generator) -> None:
        self.action_space, self.repeat, self.state_size = policy.action_space, policy.repeat, policy.state_size
        network = _bare(policy).network
        if isinstance(policy, Shielded):
            # As arrays they become tensors. A graph would keep the first value of a float.
            moving: dict[str, Any] = {key: np.array(getattr(policy, key), float) for key in ("threshold", "explore")}
            policy = replace(policy, **moving)
        if not refresh(self.twin, policy):
            self.twin = as_tensors(policy, self.device)
            self.graphs = Graphs(self.device, network.model.capturable)
        self.generator, self.outputs = generator(rng, self.device), network.outputs

    def decide(self, obs: np.ndarray, context: Context) -> Decision:
        uniform = torch.rand(len(obs), 1 + self.outputs, generator=self.generator, device=self.device)
        given = (torch.as_tensor(x, device=self.device) for x in (obs, context.spent, context.state))
        action, extras, state = self.graphs.call(self._decide, *given, uniform, context.sample)
        space = self.action_space
        action = action.numpy(force=True).astype(space.dtype)
        if isinstance(space, spaces.Box) and space.dtype != np.float32:
            action = action.clip(space.low, space.high)  # which float32 may have rounded outwards
        extras = {name: x.numpy(force=True) for name, x in extras.items()}
        return Decision(action, extras, None if state is None else state.numpy(force=True))

    @torch.no_grad()
    def _decide(self, obs: Tensor, spent: Tensor, state: Tensor, uniform: Tensor, sample: bool) -> Decision:
        # A policy reads one kind of noise or the other, so both may come from the same numbers.
        inner = uniform[:, 1:].clamp(2**-25, 1 - 2**-24)
        noise = Noise(uniform[:, 0], torch.special.ndtri(inner), -(-inner.log()).log())
        return self.twin.decide(obs, TensorContext(None, spent.float(), None, None, noise, sample, state))  # type: ignore[arg-type]


class GpuRollout(Rollout):
    def __init__(self, env: VecEnv, measures: list[Risk], rng: np.random.Generator, device: str) -> None:
        super().__init__(env, measures, rng)
        self.acting = GpuPolicy(device)

    def collect(self, policy: Policy, decisions: int, watch: Watcher | None = None) -> Batch:
        # A user's own kind of policy is written for arrays, so it acts on the CPU.
        if isinstance(policy, NeuralPolicy | Shielded) and {type(policy), type(_bare(policy))} <= BUILT_IN:
            self.acting.follow(policy, self.context.rng)
            policy = self.acting
        return super().collect(policy, decisions, watch)

    def buffer(self, first: np.ndarray, length: int) -> np.ndarray:
        like = torch.from_numpy(first)
        buffer = torch.empty(length, *like.shape, dtype=like.dtype, pin_memory=True).numpy()
        buffer[0] = first
        return buffer


def _bare(policy: NeuralPolicy | Shielded) -> NeuralPolicy:
    return policy.policy if isinstance(policy, Shielded) else policy
