"""A policy as a JSON description and named arrays, and back. docs/formats.md gives the layout."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.conf.schema.job import LONGEST_REPEAT
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import InputSpec
from flipsafe.policies.barriers import Barrier, ContinuousBarrier
from flipsafe.policies.base import Policy
from flipsafe.policies.foreign import FunctionPolicy, name_of
from flipsafe.policies.mixture import COINS, Mixture
from flipsafe.policies.networks import Design, Network, restore
from flipsafe.policies.neural import NeuralPolicy, Normaliser
from flipsafe.policies.onnx_models import ExportedPolicy, OnnxModel, PlainOnnxPolicy, onnx_policy
from flipsafe.policies.shielded import Shielded
from flipsafe.state import Arrays, nest, unnest
from flipsafe.storage.user_code import describe_model, find_functions, find_model

MOST_UNITS = 1000
MOST_MEMBERS = 256
MOST_LAYERS = 256


def pack(policy: Policy) -> tuple[dict[str, Any], Arrays]:
    match policy:
        case NeuralPolicy():
            network, arrays = _pack_network(policy.normaliser, policy.network)
            arrays |= {key: x for key in ("log_std", "action_set") if (x := getattr(policy, key)) is not None}
            own: dict[str, Any] = {"repeat": policy.repeat, "budget": policy.budget, "squash": policy.squash}
            return {"kind": "neural", **own, "network": network}, arrays
        case Shielded(barrier=barrier):
            inner, arrays = pack(policy.policy)
            network, weights = _pack_network(barrier.normaliser, barrier.network)
            own = {"threshold": policy.threshold, "budget": barrier.budget, "unit": barrier.unit}
            if isinstance(barrier, Barrier):
                weights["action_set"] = barrier.action_set
            else:
                own["recovery"], recovery = _pack_network(barrier.normaliser, barrier.recovery)
                weights |= nest("recovery", recovery)
            arrays = nest("policy", arrays) | nest("barrier", weights)
            return {"kind": "shielded", **own, "network": network, "policy": inner}, arrays
        case Mixture():
            members, arrays = [], {}
            for index, (inner, weights) in enumerate(map(pack, policy.members)):
                members.append(inner)
                arrays |= nest(f"member{index}", weights)
            return {"kind": "mixture", "coin": policy.coin, "weights": policy.weights, "members": members}, arrays
        case ExportedPolicy() | PlainOnnxPolicy():
            arrays = {"model": np.frombuffer(policy.model.data, np.uint8)}
            return {"kind": "onnx", "repeat": policy.repeat, "sequential": policy.sequential}, arrays
    # Code is not stored, whether it is a function or a user's own kind of policy.
    name = policy.name if isinstance(policy, FunctionPolicy) else name_of(policy)
    return {"kind": "function", "name": name, "repeat": policy.repeat, "sequential": policy.sequential}, {}


def unpack(
    description: dict[str, Any], arrays: Arrays, both: tuple[spaces.Space, spaces.Space], models: Any, functions: Any
) -> Policy:
    """`both` are the spaces. A description that is not valid raises a built-in error, such as ValueError."""
    found = find_functions(_function_names(description), functions)
    return _Unpacker(*both, models, iter(found)).policy(description, arrays)


def _function_names(description: dict[str, Any]) -> list[str]:
    if description["kind"] == "function":
        return [description["name"]]
    return [name for member in description.get("members", ()) for name in _function_names(member)]


@dataclass
class _Unpacker:
    observations: spaces.Space
    actions: spaces.Space
    models: Any
    functions: Iterator[Any]

    def policy(self, description: dict[str, Any], arrays: Arrays) -> Policy:
        repeat = description.get("repeat", 1)
        _expect(isinstance(repeat, int) and 1 <= repeat <= LONGEST_REPEAT, "the action repeat")
        match description:
            case {"kind": "neural", "budget": budget, "squash": bool(squash), "network": network}:
                _expect(budget is None or 0 <= budget < math.inf, "the budget")
                parts = *self._network(network, arrays), arrays.get("log_std"), self._action_set(arrays)
                policy = NeuralPolicy(self.observations, self.actions, repeat, *parts, budget, squash)
                _expect(policy.network.outputs == _outputs(policy), "the number of outputs")
                return policy
            case {"kind": "shielded", "threshold": threshold, "budget": int(budget), "unit": unit}:
                _expect(0 < threshold < math.inf and 0 < unit < math.inf and 0 <= budget <= MOST_UNITS, "the shield")
                inner = self.policy(description["policy"], unnest("policy", arrays))
                if isinstance(inner, NeuralPolicy):
                    return Shielded(inner, self._barrier(description, unnest("barrier", arrays), inner), threshold)
            case {"kind": "mixture", "coin": coin, "weights": weights, "members": inners} if coin in COINS:
                _expect(len(weights) == len(inners) <= MOST_MEMBERS, "the number of members")
                _expect(min(weights) > 0 and abs(sum(weights) - 1) < 1e-9, "the mixture's weights")
                members = [self.policy(inner, unnest(f"member{i}", arrays)) for i, inner in enumerate(inners)]
                return Mixture(members, weights, coin)
            case {"kind": "onnx", "sequential": bool(sequential)}:
                model = OnnxModel(arrays["model"].tobytes(), "the mixture's ONNX model")
                member = onnx_policy(model, self.observations, self.actions, repeat)
                member.sequential = sequential
                return member
            case {"kind": "function", "name": str(name), "sequential": bool(sequential)}:
                if isinstance(given := next(self.functions), Policy):
                    return given
                return FunctionPolicy(given, name, self.observations, self.actions, repeat, sequential)
        raise ValueError("the description of the policy is not valid")

    def _barrier(
        self, description: dict[str, Any], arrays: Arrays, policy: NeuralPolicy
    ) -> Barrier | ContinuousBarrier:
        units = description["budget"], description["unit"]
        barrier: Barrier | ContinuousBarrier
        if "recovery" in description:
            recovery = self._network(description["recovery"], unnest("recovery", arrays))[1]
            _expect(policy.gaussian and recovery.outputs == len(policy.box.low), "the recovery actor")
            barrier = ContinuousBarrier(
                *self._network(description["network"], arrays, recovery.outputs), recovery, *units
            )
        else:
            barrier = Barrier(*self._network(description["network"], arrays), self._action_set(arrays), *units)
            _expect(barrier.network.outputs == barrier.heads * len(barrier.action_set), "the number of outputs")
        _expect(barrier.heads - barrier.budget in (1, 2), "the number of outputs")
        return barrier

    def _network(self, description: dict[str, Any], arrays: Arrays, more_inputs: int = 2) -> tuple[Normaliser, Network]:
        own = unnest("normaliser", arrays)
        normaliser = Normaliser(own["columns"], int(own["sharp"]), own["mean"], own["scale"])
        inputs, hidden = InputSpec(description["inputs"], tuple(description["shape"])), description["hidden"]
        _expect(
            inputs.size <= len(normaliser.columns) + more_inputs and len(hidden) <= MOST_LAYERS, "the network's size"
        )
        design = Design(find_model(description["model"], self.models), inputs, hidden, description["outputs"])
        try:
            return normaliser, restore(design, unnest("network", arrays))
        except RuntimeError as error:
            if ":" not in design.model.name:
                raise
            cause = " ".join(str(error).split())
            raise FlipsafeError(f"{design.model.name} no longer fits the stored weights ({cause:.300}).") from None

    def _action_set(self, arrays: Arrays) -> np.ndarray | None:
        action_set = arrays.get("action_set")
        _expect(action_set is None or action_set.shape[1:] == self.actions.shape, "the action set")
        return action_set


def _pack_network(normaliser: Normaliser, network: Network) -> tuple[dict[str, Any], Arrays]:
    model, inputs, hidden, outputs = network.design
    sizes = {"inputs": int(inputs.size), "shape": list(map(int, inputs.shape)), "hidden": list(map(int, hidden))}
    own = {key: np.asarray(getattr(normaliser, key)) for key in ("columns", "sharp", "mean", "scale")}
    arrays = nest("normaliser", own) | nest("network", network.state_dict())
    return {"model": describe_model(model), **sizes, "outputs": int(outputs)}, arrays


def _outputs(policy: NeuralPolicy) -> int:
    if policy.action_set is not None:
        return len(policy.action_set)
    return len(policy.box.low) * (1 + policy.squash) if policy.gaussian else policy.logit_ranges[-1][1]


def _expect(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid")
