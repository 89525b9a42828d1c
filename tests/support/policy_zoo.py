"""Random policies of every kind, and a model such as a user would write."""

from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from flipsafe.models.config import CNN, GRU, MLP, InputSpec, ModelConfig
from flipsafe.models.head import HeadedNetwork
from flipsafe.policies.barriers import Barrier, ContinuousBarrier, action_grid
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.networks import snapshot
from flipsafe.policies.neural import NeuralPolicy, Normaliser, components
from flipsafe.policies.shielded import Shielded

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (2, 3))
BOX = spaces.Box(np.float32([-1, 2]), np.float32([1, 8]))
DISCRETE = spaces.Discrete(4, start=-1)
MULTI = spaces.MultiDiscrete([[3, 2], [2, 4]], np.int32, start=[[-1, 0], [5, 0]])


class LeakyBody(nn.Module):
    state_size = 3

    def __init__(self, inputs, leak):
        super().__init__()
        self.layer, self.leak = nn.Linear(inputs, 3), leak
        self.register_buffer("gain", torch.rand(3))

    def forward(self, x, state):
        state *= self.leak  # in place, which must not reach the caller's state
        state = state + self.gain * self.layer(x).sin()
        return state, state


@dataclass
class Leaky(ModelConfig):
    leak: float = 0.5

    def build(self, inputs, hidden):
        return LeakyBody(inputs.size, self.leak)


def module(rng, model, inputs, outputs, hidden=(8, 6)):
    made = HeadedNetwork(model.build(inputs, hidden), inputs.size, outputs)
    for tensor in made.state_dict().values():
        tensor.copy_(torch.tensor(rng.normal(0, 0.7 * tensor[0].numel() ** -0.5, tensor.shape)))
    return made


def parts(rng, extra, outputs, sharp=2, model=None):
    model, inputs = model or MLP(), InputSpec(6 + extra, OBSERVATIONS.shape)
    normaliser = Normaliser(np.array([5, 0, 3, 1, 2, 4]), sharp, *np.float32(rng.uniform(0.2, 2, (2, 6))))
    return normaliser, snapshot(module(rng, model, inputs, outputs), model, inputs, (8, 6))


def neural(rng, space=BOX, repeat=1, budget=None, grid=None, sharp=2, model=None, squash=False):
    action_set = action_grid(space, grid) if grid or isinstance(space, spaces.Discrete) else None
    log_std = None
    if action_set is not None:
        width = len(action_set)
    elif isinstance(space, spaces.Box):
        width = spaces.flatdim(space) * (1 + squash)
        log_std = None if squash else np.float32(rng.uniform(-2, 0, width))
    else:
        width = sum(components(space)[0])
    own = parts(rng, 0 if budget is None else 2, width, sharp, model)
    return NeuralPolicy(OBSERVATIONS, space, repeat, *own, log_std, action_set, budget, squash)


def shielded(rng, policy, budget=0, threshold=0.4, unit=1.0, escapes=False):
    action_set = action_grid(policy.action_space, 3)
    barrier = Barrier(*parts(rng, 0, (budget + 1 + escapes) * len(action_set)), action_set, budget, unit)
    return Shielded(policy, barrier, threshold)


def corrected(rng, policy, budget=0, threshold=0.5):
    width = spaces.flatdim(policy.action_space)
    barrier = ContinuousBarrier(*parts(rng, width, budget + 2), parts(rng, 0, width)[1], budget)
    return Shielded(policy, barrier, threshold)


def pair(rng, coin, repeats=(1, 1), model=None):
    return Mixture([neural(rng, repeat=repeat, model=model) for repeat in repeats], [0.3, 0.7], coin)


ZOO = {
    "gaussian": lambda r: neural(r, sharp=0),
    "only lidar": lambda r: neural(r, sharp=6),
    "budget": lambda r: neural(r, budget=2.0),
    "budget of 0": lambda r: neural(r, budget=0.0),
    "repeat": lambda r: neural(r, repeat=4),
    "squashed": lambda r: neural(r, squash=True, model=MLP("silu", True)),
    "unbounded matrix": lambda r: neural(r, spaces.Box(-np.inf, np.inf, (2, 3), np.float64), repeat=2),
    "scalar box": lambda r: neural(r, spaces.Box(0, 1, ()), repeat=2),
    "integer box": lambda r: neural(r, spaces.Box(-5, 5, (2,), np.int32)),
    "softmax": lambda r: neural(r, DISCRETE, repeat=3, budget=1.5),
    "softmax over a grid": lambda r: neural(r, grid=3),
    "multi discrete": lambda r: neural(r, MULTI),
    "multi binary": lambda r: neural(r, spaces.MultiBinary(3), repeat=2),
    "gru": lambda r: neural(r, repeat=2, model=GRU("tanh")),
    "cnn": lambda r: neural(r, budget=2.0, model=CNN("elu", channels=[2])),
    "own model": lambda r: neural(r, model=Leaky(0.9)),
    "shielded gaussian": lambda r: shielded(r, neural(r, repeat=2)),
    "shielded softmax with a budget": lambda r: shielded(r, neural(r, DISCRETE, budget=3), budget=3),
    "shielded components": lambda r: shielded(r, neural(r, MULTI, model=GRU()), budget=4, unit=0.5),
    "continuous shield": lambda r: corrected(r, neural(r, repeat=2, budget=2.0), budget=2),
    "shield with a way out": lambda r: shielded(r, neural(r, grid=3), threshold=0.05, escapes=True),
    "shield that allows nothing": lambda r: shielded(r, neural(r, grid=3), threshold=0.05),
    "episode coin": lambda r: pair(r, "episode"),
    "step coin": lambda r: pair(r, "step", (2, 2)),
    "unlike repeats": lambda r: pair(r, "episode", (4, 6), GRU()),
    "unlike members": lambda r: Mixture(
        [neural(r, grid=2), shielded(r, neural(r, grid=3)), neural(r)], [0.2, 0.3, 0.5]
    ),
    "unlike memories": lambda r: Mixture(
        [neural(r, model=model) for model in (GRU(), CNN(channels=[2]), Leaky())], [0.2, 0.3, 0.5], "step"
    ),
    "nested": lambda r: Mixture([pair(r, "step", model=Leaky()), pair(r, "episode", (2, 3))], [0.4, 0.6]),
    "episode coin within step coin": lambda r: Mixture(
        [neural(r), pair(r, "episode", (1, 2), GRU())], [0.4, 0.6], "step"
    ),
    "step coin within step coin": lambda r: Mixture([neural(r), pair(r, "step", model=GRU())], [0.4, 0.6], "step"),
}
