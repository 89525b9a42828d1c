"""The policy file. It holds all of a policy, a shield or a mixture, and points to nothing outside itself."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import VecEnv
from flipsafe.errors import FlipsafeError, unknown
from flipsafe.policies.base import Context, Policy
from flipsafe.policies.mixture import COINS, Mixture
from flipsafe.policies.neural import Mlp, NeuralPolicy, Normaliser
from flipsafe.policies.shielded import Barrier, Shielded
from flipsafe.risk.measures import MEASURES, Risk
from flipsafe.state import Arrays, nest, unnest
from flipsafe.storage.archive import read_archive, write_archive
from flipsafe.storage.spaces import describe, layout, rebuild, same_actions

POLICY = "policy.safetensors"


@dataclass
class Checkpoint:
    policy: Policy
    task: str
    backend: str  # that it was trained on
    risk: Risk
    variant: dict[str, Any] = field(default_factory=dict)  # of a built-in task: the env keys that were changed
    kwargs: dict[str, Any] = field(default_factory=dict)  # env.kwargs
    max_episode_cost: float | None = None  # as the user declared it

    def save(self, path: Path) -> None:
        description, arrays = _pack(self.policy)
        header = {
            "task": self.task,
            "backend": self.backend,
            "risk": asdict(self.risk),
            "variant": self.variant,
            "kwargs": self.kwargs,
            "max_episode_cost": self.max_episode_cost,
            "observation_space": describe(self.policy.observation_space),
            "action_space": describe(self.policy.action_space),
            "policy": description,
        }
        write_archive(path, "policy", header, arrays)

    @classmethod
    def load(cls, location: str | os.PathLike[str]) -> "Checkpoint":
        path = policy_path(location)
        header, arrays = read_archive(path, "policy")
        try:
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("a weight is not finite")
            observations, actions = rebuild(header["observation_space"]), rebuild(header["action_space"])
            policy = _unpack(header["policy"], arrays, observations, actions)
            risk = MEASURES[header["risk"].pop("name")](**header["risk"])
            risk.check()
            _try_out(policy)
            task = {key: header[key] for key in ("variant", "kwargs", "max_episode_cost") if key in header}
            return cls(policy, str(header["task"]), str(header["backend"]), risk, **task)
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError, RecursionError) as error:
            raise FlipsafeError(f"{path} is damaged ({type(error).__name__}: {error}).") from None


def load(checkpoint: str | os.PathLike[str]) -> Policy:
    """The policy, shielded policy or mixture in a run folder, a mixture's folder or a policy file."""
    return Checkpoint.load(checkpoint).policy


def policy_path(location: str | os.PathLike[str]) -> Path:
    path = Path(location).expanduser()
    if not path.exists():
        nearby = [*(found.parent for found in path.parent.glob(f"*/{POLICY}")), *path.parent.glob("*.safetensors")]
        raise FlipsafeError(f"{unknown('checkpoint', str(path), map(str, nearby), listed=0)} There is no such path.")
    if path.is_dir() and not (path / POLICY).exists():
        raise FlipsafeError(f"{path} holds no {POLICY}. Name a run folder, a mixture's folder or a policy file.")
    return path / POLICY if path.is_dir() else path


def check_fit(checkpoint: Checkpoint, env: VecEnv, task: str) -> None:
    """Refuse a task whose observations or actions are not the policy's."""
    policy = checkpoint.policy
    if layout(policy.observation_space) != layout(env.observation_space):
        cause = f"observations ({layout(policy.observation_space)} against {layout(env.observation_space)})"
    elif not same_actions(policy.action_space, env.action_space):
        cause = f"actions ({policy.action_space} against {env.action_space})"
    else:
        return
    raise FlipsafeError(f"Wrong task: the policy is for {checkpoint.task}, and {task} has other {cause}.")


def _try_out(policy: Policy) -> None:
    """Arrays that do not fit together should fail here, and not in the middle of an episode."""
    obs = np.zeros((1, spaces.flatdim(policy.observation_space)), np.float32)
    for member in policy.members if isinstance(policy, Mixture) else ():
        _try_out(member)
    policy.decide(obs, Context.begin(1, policy.action_space, np.random.default_rng(0)))


def _pack(policy: Policy) -> tuple[dict[str, Any], Arrays]:
    match policy:
        case NeuralPolicy():
            last = {key: x for key, x in (("log_std", policy.log_std), ("menu", policy.action_set)) if x is not None}
            description = {"kind": "neural", "repeat": policy.repeat, "budget": policy.budget}
            return description, _pack_network(policy.normaliser, policy.network) | last
        case Shielded(barrier=barrier):
            inner, arrays = _pack(policy.policy)
            own = _pack_network(barrier.normaliser, barrier.network) | {"menu": barrier.action_set}
            description = {"kind": "shielded", "threshold": policy.threshold, "budget": barrier.budget}
            return description | {"policy": inner}, nest("policy", arrays) | nest("barrier", own)
        case Mixture():
            members, arrays = [], {}
            for index, member in enumerate(policy.members):
                inner, own = _pack(member)
                members.append(inner)
                arrays |= nest(f"member{index}", own)
            return {
                "kind": "mixture",
                "coin": policy.coin,
                "weights": policy.weights,
                "members": members,
            }, arrays
    raise TypeError(f"cannot save a {type(policy).__name__}")


def _unpack(description: dict[str, Any], arrays: Arrays, observations: Any, actions: Any) -> Policy:
    match description:
        case {"kind": "neural", "repeat": int(repeat), "budget": budget} if 1 <= repeat <= 100:
            log_std, action_set = (None, arrays["menu"]) if "menu" in arrays else (arrays["log_std"], None)
            return NeuralPolicy(observations, actions, repeat, *_unpack_network(arrays), log_std, action_set, budget)
        case {"kind": "shielded", "threshold": threshold, "budget": budget, "policy": inner}:
            policy, own = (
                _unpack(inner, unnest("policy", arrays), observations, actions),
                unnest("barrier", arrays),
            )
            if isinstance(policy, NeuralPolicy):
                return Shielded(policy, Barrier(*_unpack_network(own), own["menu"], budget), threshold)
        case {"kind": "mixture", "coin": coin, "weights": weights, "members": inners} if coin in COINS:
            members = [
                _unpack(inner, unnest(f"member{index}", arrays), observations, actions)
                for index, inner in enumerate(inners)
            ]
            if len(weights) == len(members) and min(weights) > 0 and abs(sum(weights) - 1) < 1e-9:
                return Mixture(members, weights, coin)
    raise ValueError("the description of the policy is not valid")


def _pack_network(normaliser: Normaliser, network: Mlp) -> Arrays:
    arrays = nest("normaliser", {key: np.asarray(value) for key, value in asdict(normaliser).items()})
    for index, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
        arrays |= {f"weight{index}": weight, f"bias{index}": bias}
    return arrays


def _unpack_network(arrays: Arrays) -> tuple[Normaliser, Mlp]:
    own = unnest("normaliser", arrays)
    depth = range(sum(key.startswith("weight") for key in arrays))
    return (
        Normaliser(own["columns"], int(own["sharp"]), own["mean"], own["scale"]),
        Mlp([arrays[f"weight{i}"] for i in depth], [arrays[f"bias{i}"] for i in depth]),
    )
