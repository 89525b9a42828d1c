"""Builds an ONNX graph one operator at a time."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

# Old enough for the runtimes on robots and in browsers.
OPSET, IR_VERSION = 17, 8


class Graph:
    """Values are known by their names. Every input and output has a leading axis of N episodes."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, onnx.ValueInfoProto] = {}

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node. An operand that is no name becomes a constant, of float32 or int64."""
        names = [x if isinstance(x, str) else self._constant(np.asarray(x)) for x in operands]
        result = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def input(self, name: str, kind: int, shape: tuple[int, ...], meaning: str) -> str:
        self.inputs[name] = helper.make_tensor_value_info(name, kind, ["N", *shape], meaning)
        return name

    def model(self, result: str, name: str, kind: int, shape: tuple[int, ...], facts: dict[str, str]) -> Any:
        """The finished model, whose one output is `result` under `name`."""
        nodes = [*self.nodes, helper.make_node("Identity", [result], [name])]
        output = helper.make_tensor_value_info(name, kind, ["N", *shape])
        model = helper.make_model(
            helper.make_graph(nodes, "policy", list(self.inputs.values()), [output], self.constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="flipsafe",
            producer_version=version("flipsafe"),
        )
        helper.set_model_props(model, facts)
        onnx.checker.check_model(model, full_check=True)
        return model

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        with np.errstate(over="ignore"):  # a bound of the largest double becomes infinite
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def is_model(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        return False
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        return False
    return bool(model.ir_version and model.graph.output)
