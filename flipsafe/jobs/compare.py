"""`flipsafe compare`: a sweep's tables and curves, from its stored evaluations."""

from pathlib import Path

from flipsafe.conf.schema.compare import CompareConfig
from flipsafe.errors import FlipsafeError
from flipsafe.report.compare.comparison import Comparison
from flipsafe.report.compare.sweep import nothing_left, read_sweep
from flipsafe.report.publish import SWEEP_FILES, publish_groups
from flipsafe.storage.files import own_files


def compare(config: CompareConfig) -> Comparison:
    """Compare the runs under `config.runs`. It plays no episode, and changes no run."""
    config.check()
    root = Path(str(config.runs)).expanduser()
    if not root.is_dir():
        raise FlipsafeError(f"runs={root} is not a folder.")
    runs, left_out = read_sweep(root)
    if not runs:
        raise nothing_left(f"No run under {root} has an evaluation.", left_out)
    comparison = Comparison.ordered(runs, Path(config.out).expanduser() if config.out else root / "compare", left_out)
    with own_files(comparison.out, SWEEP_FILES):
        publish_groups(comparison)
    return comparison
