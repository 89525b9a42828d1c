"""ONNX models as policies: flipsafe's own exports, and plain models from an observation to an action."""

import json
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.policies.foreign import FunctionPolicy, batched

PRODUCER = "flipsafe"
DTYPES = {"float": "float32", "double": "float64"}  # ONNX's other names are NumPy's


class OnnxModel:
    """A whole model, with its weights inside, under onnxruntime."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = data, name
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime loads
        try:
            import onnxruntime
        except ImportError:
            raise FlipsafeError(f"Running {name} needs ONNX: pip install onnx onnxruntime.") from None
        onnxruntime.set_seed(0)  # for a model that draws its own noise
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors come as exceptions
        # Nothing lies under this path, so a model can read no other file.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        try:
            self.session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base
            raise FlipsafeError(f"{name} is no ONNX model that onnxruntime can run ({error!s:.200}).") from None
        self.inputs = {given.name: given for given in self.session.get_inputs()}
        self.outputs = [output.name for output in self.session.get_outputs()]
        metadata = self.session.get_modelmeta()
        self.facts: dict[str, str] = metadata.custom_metadata_map if metadata.producer_name == PRODUCER else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self.data, self.name)

    def run(self, outputs: list[str], feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Takes from `feeds` what the model reads, in the types that it asks for."""
        kinds = {name: given.type.removeprefix("tensor(").removesuffix(")") for name, given in self.inputs.items()}
        try:
            return self.session.run(outputs, {n: np.asarray(feeds[n], DTYPES.get(k, k)) for n, k in kinds.items()})
        except Exception as error:
            raise FlipsafeError(f"{self.name} failed ({type(error).__name__}: {error!s:.200}).") from None


def onnx_policy(model: OnnxModel, observations: spaces.Space, actions: spaces.Space, repeat: int) -> Policy:
    if model.facts:
        return ExportedPolicy(model, observations, actions, repeat)
    return PlainOnnxPolicy(model, observations, actions, repeat)


@dataclass(eq=False)
class ExportedPolicy(Policy):
    """A model that `flipsafe export` wrote. Its noise, coins and state come from the context, as a policy's do."""

    model: OnnxModel
    observation_space: spaces.Space
    action_space: spaces.Space
    repeat: int

    flips = True

    def __post_init__(self) -> None:
        self.widths = {name: given.shape[-1] for name, given in self.model.inputs.items()}
        self.state_size = self.widths.get("state", 0)

    def decide(self, obs: np.ndarray, context: Context) -> Decision:
        feeds = {"obs": obs, "spent": context.spent, "step": context.age, "held": context.held, "state": context.state}
        feeds["coin"] = context.coin
        if "toss" in self.widths:
            feeds["toss"] = context.toss()
        for name, draw in (("normal", context.normal), ("gumbel", context.gumbel)):
            if width := self.widths.get(name):
                feeds[name] = draw(width) if context.sample else np.zeros((len(obs), width))
        action, *state = self.model.run(self.model.outputs, feeds)
        if not np.isfinite(action).all():
            raise FlipsafeError(f"{self.model.name} returned an action with a NaN or an infinity.")
        if isinstance(self.action_space, spaces.Box):
            action = action.clip(self.action_space.low, self.action_space.high)  # a float64 bound was rounded
        return Decision(action.astype(self.action_space.dtype), state=state[0] if state else None)


class PlainOnnxPolicy(FunctionPolicy):
    """A model with one input, or with an input for each key of a Dict observation.

    The action is the output named "action" or "actions", or else the first.
    """

    def __init__(self, model: OnnxModel, observations: spaces.Space, actions: spaces.Space, repeat: int) -> None:
        self.model = model
        self.output = next((name for name in model.outputs if name in ("action", "actions")), model.outputs[0])
        self.by_key = isinstance(observations, spaces.Dict) and set(model.inputs) <= set(observations)
        if not model.inputs or not (self.by_key or len(model.inputs) == 1):
            raise FlipsafeError(
                f"{model.name} has the inputs {list(model.inputs)}, and flipsafe can give it only the observation. "
                "Wrap it in a function that supplies the rest."
            )
        parts = {name: observations[name] if self.by_key else observations for name in model.inputs}  # type: ignore[index]
        self.layouts = {name: self._layout(name, space) for name, space in parts.items()}
        many = all(shape[:1] == (-1,) and flat is None for shape, flat in self.layouts.values())
        super().__init__(batched(self._run) if many else self._run, model.name, observations, actions, repeat)

    def _layout(self, name: str, space: spaces.Space) -> tuple[tuple[int, ...], spaces.Space | None]:
        """The shape that an input takes, with -1 for a batch axis, and the space to flatten it by if it must be."""
        declared = self.model.inputs[name].shape
        # As it is; as a row of the same numbers; or flattened, which turns discrete values into one-hot rows.
        as_array = [] if space.shape is None else [(space.shape, None), ((math.prod(space.shape),), None)]
        for own, flatten_by in (*as_array, ((spaces.flatdim(space),), space)):
            for shape in ((-1, *own), (1, *own), own):
                fits = (not isinstance(a, int) or a == b for a, b in zip(declared, shape, strict=False))
                if len(shape) == len(declared) and all(fits):
                    return shape, flatten_by
        raise FlipsafeError(f"Wrong task: {self.model.name} takes '{name}' of shape {declared}, not {space}.")

    def _run(self, obs: Any) -> np.ndarray:
        feeds = {}
        for name, (shape, flatten_by) in self.layouts.items():
            part: Any = obs[name] if self.by_key else obs
            part = part if flatten_by is None else spaces.flatten(flatten_by, part)
            feeds[name] = np.reshape(part, shape)
        return self.model.run([self.output], feeds)[0]


def stored_facts(model: OnnxModel) -> dict[str, Any]:
    """An export's metadata, as a policy file's header has it."""
    return {key: text if key in ("task", "backend") else json.loads(text) for key, text in model.facts.items()}
