"""`flipsafe export`: write a saved policy, shielded policy or mixture as an ONNX model."""

from importlib.util import find_spec
from pathlib import Path

from flipsafe.conf.schema import ExportConfig
from flipsafe.errors import FlipsafeError
from flipsafe.report import console
from flipsafe.storage.checkpoint import Checkpoint, policy_path
from flipsafe.storage.files import write_bytes

MODEL = "policy.onnx"


def export(config: ExportConfig) -> Path:
    """Returns the model's path. docs/export.md says how to call the model."""
    if not config.checkpoint:
        raise FlipsafeError("Name what to export: checkpoint=<run folder or policy file>.")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise FlipsafeError("Export needs ONNX: pip install onnx onnxscript.")
    source = policy_path(config.checkpoint)
    checkpoint = Checkpoint.load(source, config.model)
    from flipsafe.storage.onnx_policy import as_model, is_export

    out = Path(config.out).expanduser() if config.out else source.with_suffix(".onnx")
    if out.is_dir():
        out /= MODEL
    if out.exists() and not is_export(out):
        raise FlipsafeError(f"{out} exists and is no model that flipsafe exported. Choose another out.")
    model = as_model(checkpoint)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(out, model.SerializeToString())
    console.say(f"Wrote {out}. At every simulator step, give it:")
    for value in model.graph.input:
        shape = ", ".join(dim.dim_param or str(dim.dim_value) for dim in value.type.tensor_type.shape.dim)
        console.say(f"  {f'{value.name} ({shape})':<18} {value.doc_string}")
    return out
