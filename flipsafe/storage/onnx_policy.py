"""`Policy.act` as an ONNX graph. The caller supplies the episode's state and all randomness as inputs."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import spaces
from onnx import TensorProto

from flipsafe.policies.base import Policy
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.neural import CLIP, Mlp, NeuralPolicy, Normaliser
from flipsafe.policies.shielded import TIE, Barrier, Shielded
from flipsafe.storage.checkpoint import Checkpoint
from flipsafe.storage.onnx_graph import Graph
from flipsafe.storage.spaces import describe

FLOAT, INTEGER = TensorProto.FLOAT, TensorProto.INT64
MEANINGS = {
    "obs": "the raw observation, flattened",
    "spent": "the episode's cost so far",
    "step": "simulator steps taken in this episode",
    "held": "the last action; anything at an episode's first step",
    "coin": "uniform on [0, 1), drawn once per episode",
    "toss": "uniform on [0, 1), drawn at every step",
    "normal": "standard normal noise, drawn at every step; zeros give the mean action",
    "gumbel": "standard Gumbel noise, drawn at every step; zeros give the likeliest action",
}


def as_model(checkpoint: Checkpoint) -> Any:
    policy = checkpoint.policy
    writer = _Writer(policy)
    facts = {
        "task": checkpoint.task,
        "risk": json.dumps(asdict(checkpoint.risk)),
        "observation_space": json.dumps(describe(policy.observation_space)),
        "action_space": json.dumps(describe(policy.action_space)),
    }
    return writer.op.model(writer.act(policy, {}), "action", writer.kind, writer.shape, facts)


class _Writer:
    """Each method adds the nodes of its namesake in flipsafe.algos. A graph has only the inputs that it reads."""

    def __init__(self, policy: Policy) -> None:
        self.op = Graph()
        self.shape = tuple(policy.action_space.shape or ())
        self.kind = INTEGER if isinstance(policy.action_space, spaces.Discrete) else FLOAT
        self.widest_menu = max((len(p.action_set) for p in _networks(policy) if p.action_set is not None), default=0)
        self.obs = self.given("obs", spaces.flatdim(policy.observation_space))

    def given(self, name: str, *shape: int, kind: int = FLOAT) -> str:
        return self.op.input(name, kind, shape, MEANINGS[name])

    def act(self, policy: Policy, coins: dict[str, str]) -> str:
        op = self.op
        match policy:
            case Mixture():
                return self.flip(policy, coins)
            case Shielded():
                score = op("Where", self.allowed(policy), self.rank(policy.policy, policy.barrier.action_set), -np.inf)
                action = self.best(score, policy.barrier.action_set)
            case NeuralPolicy(action_set=np.ndarray() as action_set):
                action = self.best(self.draw(policy), action_set)
            case NeuralPolicy():
                action = op("Reshape", self.into_box(policy, self.draw(policy)), [-1, *self.shape])
        if policy.repeat == 1:
            return action
        due = op("Equal", op("Mod", self.given("step", kind=INTEGER), policy.repeat), 0)
        return self.either(due, action, self.given("held", *self.shape, kind=self.kind))

    def flip(self, mixture: Mixture, coins: dict[str, str]) -> str:
        """`coins` holds the coins that the mixtures around this one have rescaled."""
        op, name = self.op, "coin" if mixture.coin == "episode" else "toss"
        coin, action = coins.get(name) or self.given(name), ""
        for member, edge, weight in zip(mixture.members, mixture.edges, mixture.weights, strict=True):
            # Within a member's share the coin is still uniform, so it serves the member's own toss.
            inner = {name: op("Div", op("Sub", coin, edge), float(weight))} if isinstance(member, Mixture) else {}
            own = self.act(member, coins | inner)
            action = self.either(op("GreaterOrEqual", coin, edge), own, action) if action else own
        return action

    def draw(self, policy: NeuralPolicy) -> str:
        op, x = self.op, self.normalise(policy.normaliser)
        if policy.budget is not None:
            spent, budget = op("Unsqueeze", self.given("spent"), [1]), float(policy.budget)
            if budget:
                left = op("Sub", op("Mul", op("Relu", op("Sub", 1.0, op("Div", spent, budget))), 4.0), 2.0)
            else:
                left = op("Mul", spent, 0.0)
            overdrawn = op("Where", op("Greater", spent, budget), 4.0, 0.0)
            x = op("Concat", x, left, overdrawn, axis=1)
        out, width = self.network(policy.network, x), len(policy.network.biases[-1])
        if policy.log_std is None:
            return op("Add", out, op("Slice", self.given("gumbel", self.widest_menu), [0], [width], [1]))
        return op("Add", out, op("Mul", np.exp(policy.log_std), self.given("normal", width)))

    def into_box(self, policy: NeuralPolicy, draw: str) -> str:
        op = self.op
        centre, half, low, high = (x.astype(float) for x in policy.box)
        action = op("Min", op("Max", op("Add", op("Mul", draw, half), centre), low), high)
        whole = np.dtype(policy.action_space.dtype).kind != "f"
        return op("Cast", op("Cast", action, to=INTEGER), to=FLOAT) if whole else action

    def rank(self, policy: NeuralPolicy, action_set: np.ndarray) -> str:
        op, draw = self.op, self.draw(policy)
        if policy.action_set is not None:
            return draw
        half = policy.box[1]
        gap = op(
            "Sub",
            op("Unsqueeze", self.into_box(policy, draw), [1]),
            action_set.reshape(len(action_set), -1).astype(float),
        )
        return op("Neg", op("ReduceSumSquare", op("Div", gap, np.where(half > 0, half, 1.0)), axes=[2], keepdims=0))

    def allowed(self, shielded: Shielded) -> str:
        op, danger, threshold = self.op, self.danger(shielded.barrier), float(shielded.threshold)
        safest = op("ReduceMin", danger, axes=[1])
        bar = op("Where", op("Greater", safest, threshold), op("Add", safest, TIE * threshold), threshold)
        return op("LessOrEqual", danger, bar)

    def danger(self, barrier: Barrier) -> str:
        op, logits = self.op, self.network(barrier.network, self.normalise(barrier.normaliser))
        if barrier.budget:
            budget = float(barrier.budget)
            left = op("Cast", op("Clip", op("Sub", budget, self.given("spent")), 0.0, budget), to=INTEGER)
            by_budget = op("Reshape", logits, [-1, barrier.budget + 1, len(barrier.action_set)])
            logits = op("GatherND", by_budget, op("Unsqueeze", left, [1]), batch_dims=1)
        # Runtimes approximate Sigmoid too coarsely near 0, which is where thresholds lie.
        return op("Reciprocal", op("Add", op("Exp", op("Min", op("Neg", logits), 80.0)), 1.0))

    def normalise(self, normaliser: Normaliser) -> str:
        op, plain = self.op, len(normaliser.columns) - normaliser.sharp
        x = op("Gather", self.obs, normaliser.columns[:plain], axis=1)
        if normaliser.sharp:
            near = op("Max", op("Gather", self.obs, normaliser.columns[plain:], axis=1), 0.25)
            for _ in range(4):
                near = op("Mul", near, near)
            x = op("Concat", x, near, axis=1)
        return op("Clip", op("Mul", op("Sub", x, normaliser.mean), normaliser.scale), -CLIP, CLIP)

    def network(self, network: Mlp, x: str) -> str:
        for depth, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
            x = self.op("Gemm", self.op("Relu", x) if depth else x, weight, bias)
        return x

    def best(self, score: str, action_set: np.ndarray) -> str:
        action_set = action_set.astype(float if self.kind == FLOAT else int)
        return self.op("Gather", action_set, self.op("ArgMax", score, axis=1, keepdims=0))

    def either(self, condition: str, action: str, otherwise: str) -> str:
        return self.op("Where", self.op("Reshape", condition, [-1, *(1 for _ in self.shape)]), action, otherwise)


def _networks(policy: Policy) -> Iterator[NeuralPolicy]:
    match policy:
        case Mixture():
            for member in policy.members:
                yield from _networks(member)
        case Shielded():
            yield policy.policy
        case NeuralPolicy():
            yield policy
