"""The policy file. It holds all of a policy, a shield or a mixture, but for the user's own code."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import VecEnv
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError, unknown
from flipsafe.policies.base import Context, Policy
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Risk, describe_risk, rebuild_risk
from flipsafe.storage.archive import read_archive, write_archive
from flipsafe.storage.policy_tree import pack, unpack
from flipsafe.storage.spaces import describe, layout, rebuild, same_actions

POLICY, STATE = "policy.safetensors", "state.safetensors"
LARGEST_SPACE = 2**24  # values in a flat observation or action


@dataclass
class Checkpoint:
    policy: Policy
    task: str
    backend: str  # that it was trained on
    risk: Risk
    variant: dict[str, Any] = field(default_factory=dict)  # of a built-in task: the env keys that were changed
    kwargs: dict[str, Any] = field(default_factory=dict)  # env.kwargs
    max_episode_cost: float | None = None  # as the user declared it

    @classmethod
    def of(cls, policy: Policy, task: Task, risk: Risk) -> "Checkpoint":
        return cls(policy, task.id, task.backend, risk, task.variant, task.kwargs, task.max_episode_cost)

    def header(self) -> dict[str, Any]:
        """All but the policy, as plain values."""
        return {
            "task": self.task,
            "backend": self.backend,
            "risk": describe_risk(self.risk),
            "variant": self.variant,
            "kwargs": self.kwargs,
            "max_episode_cost": self.max_episode_cost,
            "observation_space": describe(self.policy.observation_space),
            "action_space": describe(self.policy.action_space),
        }

    @classmethod
    def from_header(cls, header: dict[str, Any], policy: Policy) -> "Checkpoint":
        cap = header["max_episode_cost"]
        if cap is not None and not 0 <= cap < math.inf:
            raise ValueError("max_episode_cost is not valid")
        risk, variant, kwargs = rebuild_risk(header["risk"]), dict(header["variant"]), dict(header["kwargs"])
        return cls(policy, str(header["task"]), str(header["backend"]), risk, variant, kwargs, cap)

    def save(self, path: Path) -> None:
        description, arrays = pack(self.policy)
        write_archive(path, "policy", self.header() | {"policy": description}, arrays)

    @classmethod
    def load(cls, location: str | os.PathLike[str], model: Any = None, functions: Any = ()) -> "Checkpoint":
        """`model` and `functions` are as for `flipsafe.load`."""
        path = policy_path(location)
        header, arrays = read_archive(path, "policy")
        with damage_named(path):
            # A user's module may hold an infinity on purpose, as in an attention mask.
            learnt = (x for key, x in arrays.items() if "network." not in key or key.endswith(("weight", "bias")))
            if any(np.isnan(x).any() for x in arrays.values()) or any(np.isinf(x).any() for x in learnt):
                raise ValueError("a weight is not finite")
            policy = unpack(header["policy"], arrays, stored_spaces(header), model, functions)
            _try_out(policy)
            return cls.from_header(header, policy)


def load(checkpoint: str | os.PathLike[str], model: Any = None, functions: Any = ()) -> Policy:
    """The policy, shielded policy or mixture in a run folder, a mixture's folder or a policy file.

    A file holds no code. If the policy has a network of your own, `model` is its class. If a member of the mixture
    is a function, `functions` lists it. Both also take `"my_module:name"`, and lists.
    """
    return Checkpoint.load(checkpoint, model, functions).policy


def policy_path(location: str | os.PathLike[str]) -> Path:
    path = Path(location).expanduser()
    if not path.exists():
        if "*" in path.name:
            raise FlipsafeError(f"Cannot expand {path}. For all the runs in a folder, name the folder: {path.parent}")
        nearby = [*(found.parent for found in path.parent.glob(f"*/{POLICY}")), *path.parent.glob("*.safetensors")]
        raise FlipsafeError(f"{unknown('checkpoint', str(path), map(str, nearby), listed=0)} There is no such path.")
    if path.is_dir() and not (path / POLICY).exists():
        raise FlipsafeError(f"{path} holds no {POLICY}. Name a run folder, a mixture's folder or a policy file.")
    return path / POLICY if path.is_dir() else path


def check_fit(checkpoint: Checkpoint, env: VecEnv, task: str, what: str = "the policy") -> None:
    """Refuse a task whose observations or actions are not the policy's."""
    policy = checkpoint.policy
    own, theirs = policy.observation_space, env.observation_space
    if layout(own) != layout(theirs):
        cause = f"observations ({layout(own)} against {layout(theirs)})"
    elif len(own.shape or ()) > 1 and len(theirs.shape or ()) > 1 and own.shape != theirs.shape:
        cause = f"observations (shape {own.shape} against {theirs.shape})"
    elif not same_actions(policy.action_space, env.action_space):
        cause = f"actions ({policy.action_space} against {env.action_space})"
    else:
        return
    raise FlipsafeError(f"Wrong task: {what} is for {checkpoint.task}, and {task} has other {cause}.")


def stored_spaces(header: dict[str, Any]) -> tuple[spaces.Space, spaces.Space]:
    observations, actions = header["observation_space"], header["action_space"]
    if max(_size(observations), _size(actions)) > LARGEST_SPACE:
        raise ValueError(f"a space has over {LARGEST_SPACE:,} values")
    return rebuild(observations), rebuild(actions)


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise FlipsafeError(f"{path} is damaged ({type(error).__name__}: {cause:.300}).") from None


def _size(space: dict[str, Any]) -> float:
    """At least the number of values that a described space flattens to, found without building it."""
    if "items" in space:
        return sum(_size(part[1] if space["type"] == "dict" else part) for part in space["items"])
    return float(
        np.abs(np.array(space["n"], float)).sum() if "n" in space else abs(np.prod(space["shape"], dtype=float))
    )


def _try_out(policy: Policy) -> None:
    """Arrays that do not fit together should fail here, and not in the middle of an episode."""
    obs, rng = np.zeros((2, spaces.flatdim(policy.observation_space)), np.float32), np.random.default_rng(0)
    for _, leaf in policy.leaves():
        if isinstance(leaf, NeuralPolicy | Shielded):
            with np.errstate(all="ignore"):
                decision = leaf.decide(obs, Context.begin(2, leaf.action_space, rng, state_size=leaf.state_size))
            if not all(np.isfinite(x).all() for x in (decision.action, *decision.extras.values())):
                raise ValueError("its actions are not finite")
