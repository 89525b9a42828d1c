"""Opens whatever `checkpoint=` or `candidates` names: a run folder, a policy file, an ONNX model or a function."""

import hashlib
import inspect
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flipsafe.components import dotted, locate
from flipsafe.conf.schema.job import LONGEST_REPEAT
from flipsafe.envs.base import VecEnv
from flipsafe.errors import FlipsafeError
from flipsafe.policies.base import Policy
from flipsafe.policies.foreign import FunctionPolicy, name_of
from flipsafe.policies.onnx_models import ExportedPolicy, OnnxModel, PlainOnnxPolicy, stored_facts
from flipsafe.risk.measures import Cost
from flipsafe.storage.checkpoint import Checkpoint, check_fit, damage_named, policy_path, stored_spaces
from flipsafe.storage.migrations.policy import export_facts

Given = str | os.PathLike[str] | Callable[[Any], Any] | Policy

REFERENCE = re.compile(r"([^\W\d][\w.]*|.+\.py):[^\W\d][\w.]*")  # my_module:act, or with its file


@dataclass
class Source:
    """A policy that is open, but has not yet met a task."""

    name: str  # for reports and config.yaml
    digest: bytes  # of the file, or of the file that defines the function
    path: Path | None = None
    stored: Checkpoint | None = None  # None for a policy from elsewhere, which knows no task or risk
    foreign: Callable[[Any], Any] | Policy | OnnxModel | None = None

    @property
    def stem(self) -> str:
        """For a folder's name."""
        return Path(self.name).stem if self.path else re.sub(r"\W+", "-", self.name)

    def on(self, env: VecEnv, task: str, backend: str, repeat: int = 1) -> Checkpoint:
        """The policy for the task that `env` plays, once it is clear that it fits. This may step `env`."""
        checkpoint = self.stored or Checkpoint(self._bound(env, repeat), task, backend, Cost())
        check_fit(checkpoint, env, task)
        return checkpoint

    def _bound(self, env: VecEnv, repeat: int) -> Policy:
        if isinstance(self.foreign, Policy):
            return self.foreign
        policy: FunctionPolicy
        if isinstance(self.foreign, OnnxModel):
            policy = PlainOnnxPolicy(self.foreign, env.observation_space, env.action_space, repeat)
        else:
            assert self.foreign is not None
            policy = FunctionPolicy(self.foreign, self.name, env.observation_space, env.action_space, repeat)

        def step(action: np.ndarray) -> np.ndarray:
            return env.step(action.repeat(env.num_envs, 0), repeat).obs[:1].astype(np.float32)

        policy.examine(env.reset()[:1].astype(np.float32), step)
        return policy


def open_source(given: Given, model: Any = None, functions: Any = ()) -> Source:
    """`given` is what the user typed or passed, never what a file holds. The rest is as for `flipsafe.load`."""
    if not isinstance(given, str | os.PathLike):
        return _from_code(given, None)
    name = os.fspath(given)
    if isinstance(given, str) and REFERENCE.fullmatch(name) and not Path(name).exists():
        name = dotted(name)
        return _from_code(locate(name), name)
    path = policy_path(name)
    if path.suffix == ".py":
        raise FlipsafeError(f"Name a function in {name} too, as in {name}:act.")
    if path.suffix.lower() != ".onnx":
        return Source(name, _digest(path.read_bytes()), path, Checkpoint.load(path, model, functions))
    onnx = OnnxModel(_whole_model(path), name)
    if not onnx.facts:
        return Source(name, _digest(onnx.data), path, foreign=onnx)
    with damage_named(path):
        header: dict[str, Any] = export_facts(stored_facts(onnx)) | {"kwargs": {}, "max_episode_cost": None}
        if not 1 <= header["repeat"] <= LONGEST_REPEAT:
            raise ValueError("the action repeat is not valid")
        policy = ExportedPolicy(onnx, *stored_spaces(header), int(header["repeat"]))
        return Source(name, _digest(onnx.data), path, Checkpoint.from_header(header, policy))


def _from_code(code: Any, name: str | None) -> Source:
    if isinstance(getattr(code, "__self__", None), Policy):
        code = code.__self__  # a loaded policy's `act`, which also needs the costs and the episodes' starts
    if isinstance(code, type) or not (callable(code) or isinstance(code, Policy)):
        what = f"the class {code.__name__}" if isinstance(code, type) else f"a {type(code).__name__}"
        raise FlipsafeError(f"{name or 'The checkpoint'} is {what}, not a function from an observation to an action.")
    name, text = name or name_of(code), b""
    inner = inspect.unwrap(code)
    with suppress(TypeError, OSError):  # a function that was typed at a prompt has no file
        text = Path(inspect.getfile(inner if inspect.isroutine(inner) else type(inner))).read_bytes()
    return Source(name, _digest(name.encode() + text), foreign=code)


def _whole_model(path: Path) -> bytes:
    """With its weights inside: torch.onnx.export puts them in a second file unless told not to."""
    try:
        import onnx
    except ImportError:
        raise FlipsafeError(f"Running {path} needs ONNX: pip install onnx onnxruntime.") from None
    try:
        return onnx.load(path, format="protobuf").SerializeToString()
    except Exception as error:  # protobuf's errors, and onnx's about the second file
        raise FlipsafeError(f"{path} is no ONNX model, or is damaged ({error!s:.200}).") from None


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
