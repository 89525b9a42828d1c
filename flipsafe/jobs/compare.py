"""`flipsafe compare`: a sweep's tables and curves, from its stored evaluations."""

from pathlib import Path

from flipsafe.conf.schema.compare import CompareConfig
from flipsafe.errors import FlipsafeError
from flipsafe.report.compare.comparison import Comparison
from flipsafe.report.compare.groups import group_runs, natural_order
from flipsafe.report.compare.sweep import read_sweep
from flipsafe.report.publish import SWEEP_FILES, publish_groups
from flipsafe.storage.folder import own_files

MOST_NAMED = 5  # runs, in an error


def compare(config: CompareConfig) -> Comparison:
    """Compare the runs under `config.runs`. It plays no episode, and changes no run."""
    config.check()
    root = Path(str(config.runs)).expanduser()
    if not root.is_dir():
        raise FlipsafeError(f"runs={root} is not a folder.")
    runs, left_out = read_sweep(root)
    if not runs:
        causes = [f" {name}: {cause.rstrip('.')}." for name, cause in left_out.items()]
        more = f" And {len(causes) - MOST_NAMED:,} more." if len(causes) > MOST_NAMED else ""
        raise FlipsafeError(f"No run under {root} has an evaluation.{''.join(causes[:MOST_NAMED])}{more}")

    groups = sorted(group_runs(runs), key=lambda group: (natural_order(group.task), natural_order(group.label)))
    ordered = [run for group in groups for run in sorted(group.runs, key=lambda run: natural_order(str(run.seed)))]
    comparison = Comparison(ordered, Path(config.out).expanduser() if config.out else root / "compare", left_out)
    with own_files(comparison.out, SWEEP_FILES):
        publish_groups(comparison)
    return comparison
