"""`Policy.act` as an ONNX model. The caller supplies the episode's state and all randomness as inputs."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx
import torch
from google.protobuf.message import DecodeError
from gymnasium import spaces
from onnxscript import ir
from torch import Tensor, nn

from flipsafe.errors import FlipsafeError
from flipsafe.models.config import MLP
from flipsafe.policies.arrays import where_rows
from flipsafe.policies.barriers import ContinuousBarrier
from flipsafe.policies.base import Policy
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.onnx_models import PRODUCER
from flipsafe.policies.shielded import Shielded
from flipsafe.policies.tensors import Noise, TensorContext, as_tensors
from flipsafe.storage.checkpoint import Checkpoint

# Old enough for the runtimes on robots and in browsers. torch writes opset 18, and converts only some nodes down.
IR_VERSION, MLP_OPSET, OPSET = 8, 17, 18
MEANINGS = {
    "obs": "the raw observation, flattened",
    "spent": "the episode's cost so far",
    "step": "simulator steps taken in this episode",
    "held": "the last action; anything at an episode's first step",
    "coin": "uniform on [0, 1), drawn once per episode",
    "toss": "uniform on [0, 1), drawn at every step",
    "normal": "standard normal noise, drawn at every step; zeros give the mean action",
    "gumbel": "standard Gumbel noise, drawn at every step; zeros give the likeliest action",
    "state": "the last call's next_state; zeros at an episode's first step",
}


class ActModule(nn.Module):
    """One simulator step of N episodes. Its inputs are those of MEANINGS, in that order."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = as_tensors(policy)
        self.holds = any(leaf.repeat > 1 for _, leaf in policy.leaves())
        self.dtype = torch.float32 if isinstance(policy.action_space, spaces.Box) else torch.int64
        leaves = [leaf for _, leaf in self.policy.leaves()]
        self.actors = [leaf.policy if isinstance(leaf, Shielded) else leaf for leaf in leaves]
        barriers = [leaf.barrier for leaf in leaves if isinstance(leaf, Shielded)]
        self.networks: list[Any] = [part.network for part in self.actors + barriers]
        self.networks += [barrier.recovery for barrier in barriers if isinstance(barrier, ContinuousBarrier)]
        self.layers = nn.ModuleList(network.module for network in self.networks)  # where the exporter finds weights

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        obs, spent, step, held, coin, toss, normal, gumbel, state = inputs
        held = held if self.holds else torch.zeros(obs.shape[0], *held.shape[1:], dtype=self.dtype)
        context = TensorContext(step, spent, coin, held, Noise(toss, normal, gumbel), True, state)  # type: ignore[arg-type]
        action, _, next_state = self.policy.decide(obs, context)
        pairs = [(action.to(self.dtype), held), *([(next_state, state)] if self.policy.state_size else [])]
        if self.policy.repeat == 1:
            return tuple(new for new, _ in pairs)
        return tuple(where_rows(self.policy.due(step), new, old) for new, old in pairs)

    def example(self, count: int = 2) -> tuple[Tensor, ...]:
        policy = self.policy
        logits = max((actor.network.outputs for actor in self.actors if not actor.gaussian), default=1)
        shapes = {
            "obs": [spaces.flatdim(policy.observation_space)],
            "held": policy.action_space.shape,
            "normal": [spaces.flatdim(policy.action_space)],
            "gumbel": [logits],
            "state": [policy.state_size or 1],
        }
        dtypes = {"step": torch.int64, "held": self.dtype}
        return tuple(torch.zeros(count, *shapes.get(name, ()), dtype=dtypes.get(name)) for name in MEANINGS)


def as_model(checkpoint: Checkpoint) -> onnx.ModelProto:
    policy = checkpoint.policy
    if not all(isinstance(leaf, NeuralPolicy | Shielded) for _, leaf in policy.leaves()):
        raise FlipsafeError("This mixture has a member from elsewhere, and only flipsafe's own policies export.")
    model = _traced(ActModule(policy).eval())
    graph = model.graph
    _drop_unread_inputs(graph)
    for value in (*graph.inputs, *graph.outputs):
        value.doc_string = MEANINGS.get(str(value.name))
        value.shape = ir.Shape(["N", *list(value.shape or ())[1:]])
    # The exporter notes where each node came from, which includes stack traces with this machine's paths.
    parts: list[Any] = [model, graph, *graph.inputs, *graph.initializers.values()]
    for part in parts + [part for node in graph.all_nodes() for part in (node, *node.outputs)]:
        part.metadata_props.clear()
    model.ir_version, model.producer_name, model.producer_version = IR_VERSION, PRODUCER, version("flipsafe")
    facts = checkpoint.header() | {"repeat": policy.repeat}
    # A model is made to be handed on, and an environment's arguments may hold paths or secrets.
    del facts["kwargs"], facts["max_episode_cost"]
    for key, fact in facts.items():
        model.metadata_props[key] = fact if isinstance(fact, str) else json.dumps(fact)
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    return proto


def _traced(module: ActModule) -> ir.Model:
    episodes = torch.export.Dim("N")
    try:
        with _quiet():
            program = torch.onnx.export(
                module,
                module.example(),
                input_names=list(MEANINGS),
                output_names=["action", "next_state"][: 2 if module.policy.state_size else 1],
                dynamic_shapes=(tuple({0: episodes} for _ in MEANINGS),),
                opset_version=MLP_OPSET if all(type(net.model) is MLP for net in module.networks) else OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise FlipsafeError(f"torch.onnx.export cannot export this policy's network: {cause:.300}") from error
    assert program is not None
    if any(isinstance(value.shape[0], int) for value in program.model.graph.inputs if value.shape):
        raise FlipsafeError("This policy's network would export for 2 rows only. In it, write x.shape[0] for len(x).")
    return program.model


def _drop_unread_inputs(graph: ir.Graph) -> None:
    obs, *others = graph.inputs
    for value in others:
        for node, index in list(value.uses()):
            # The exporter reads the number of episodes from whichever input it likes.
            if node.op_type == "Shape" and node.attributes.get_int("end") == 1:
                node.replace_input_with(index, obs)
        if not value.uses():
            graph.inputs.remove(value)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about its own insides, such as a missing torchvision, and prints its graph on failure."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def is_export(path: Path) -> bool:
    """Whether flipsafe wrote this file."""
    if not path.is_file() or path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        return False
    try:
        return onnx.load_model_from_string(path.read_bytes()).producer_name == PRODUCER
    except DecodeError:
        return False
