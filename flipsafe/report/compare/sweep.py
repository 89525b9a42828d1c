"""Finds the runs under a folder and reads their stored evaluations. It plays no episode and imports no user's code."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flipsafe.errors import FlipsafeError
from flipsafe.report.compare.runs import History, Run, read_history
from flipsafe.storage.checkpoint import POLICY, STATE
from flipsafe.storage.metrics import METRICS, read_metrics
from flipsafe.storage.migrations.evaluation import upgrade_evaluation
from flipsafe.storage.run_files import FINISHED
from flipsafe.storage.settings import CONFIG, stored_config

EVALUATION, FLIP = "evaluation.json", "flip.json"
SIGNS = {EVALUATION, METRICS, FINISHED, FLIP, "levels.json", POLICY, STATE}
MOST_NAMED = 5  # runs, in an error


def is_sweep(location: Any) -> bool:
    """Whether this names a folder that has runs under it, and is no run itself."""
    if not (isinstance(location, str | Path) and (root := Path(location).expanduser()).is_dir()):
        return False
    return not (SIGNS & {entry.name for entry in root.iterdir()}) and next(_run_folders(root, set()), root) != root


def finished_runs(root: Path) -> tuple[list[str], dict[str, str]]:
    """The finished trainings and flips, and why each of the others is left out, by their folders under `root`."""
    runs, left_out = read_sweep(root, evaluations=False)
    if not runs:
        raise nothing_left(f"No run under {root} has finished.", left_out)
    return [run.name for run in runs], left_out


def nothing_left(message: str, left_out: dict[str, str]) -> FlipsafeError:
    causes = [f" {name}: {cause.rstrip('.')}." for name, cause in left_out.items()]
    more = f" And {len(causes) - MOST_NAMED:,} more." if len(causes) > MOST_NAMED else ""
    return FlipsafeError(f"{message}{''.join(causes[:MOST_NAMED])}{more}")


def read_sweep(root: Path, evaluations: bool = True) -> tuple[list[Run], dict[str, str]]:
    """The runs that have an evaluation, and why each of the others is left out, by its folder under `root`.

    With `evaluations`, the folders that `flipsafe evaluate` wrote count as runs too.
    """
    runs: list[Run] = []
    left_out: dict[str, str] = {}
    firsts: dict[str, Run] = {}
    for folder in _run_folders(root, set()):
        for place, checkpoint in _evaluations(folder):
            if checkpoint and not evaluations:
                continue
            name = place.relative_to(root).as_posix() if place != root else str(root)
            try:
                run = _read(name, folder, place, checkpoint)
            except (FlipsafeError, OSError) as error:
                left_out[name] = str(error)
                continue
            except (LookupError, TypeError, ValueError):
                left_out[name] = "damaged: its results cannot be read"
                continue
            # A copy of a run, or a second evaluation of one policy, would pass for another seed.
            policy = checkpoint.resolve() if checkpoint else (run.seed, run.returns)
            first = firsts.setdefault(repr((policy, sorted(run.settings.items()), [x[:4] for x in run.limits])), run)
            if first is run:
                runs.append(run)
            else:
                left_out[name] = f"repeats {first.name}: the same policy counts once"
    return runs, left_out


def _run_folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """What lies inside a run, such as a flip's levels or earlier results, is part of that run."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    entries = sorted(folder.iterdir())
    # A sweep leaves an empty folder, named after its settings, for a job that failed before it began.
    unborn = "=" in folder.name and not entries
    if unborn or SIGNS & {entry.name for entry in entries} or _settings(folder):
        yield folder
        return
    for entry in entries:
        if entry.is_dir() and not entry.name.startswith("."):
            yield from _run_folders(entry, seen)


def _settings(folder: Path) -> dict[str, Any]:
    try:
        return stored_config(folder)
    except FlipsafeError:
        return {}


def _evaluations(folder: Path) -> list[tuple[Path, Path | None]]:
    """Where each evaluation of a folder belongs, and the checkpoint that it is of, if that lies elsewhere."""
    names = _settings(folder).get("checkpoint")
    if not names:
        return [(folder, None)]
    if isinstance(names, list):
        places = [min(folder.glob(f"{n}-*"), default=folder / str(n)) for n in range(1, len(names) + 1)]
        return [(place, Path(str(name)).expanduser()) for place, name in zip(places, names, strict=True)]
    # A run's checkpoints/ folder gets a numbered evaluation for each of its files.
    source, numbered = Path(str(names)).expanduser(), sorted(folder.glob(f"[0-9]*-*/{EVALUATION}"))
    return [(path.parent, source / path.parent.name.partition("-")[2]) for path in numbered] or [(folder, source)]


def _read(name: str, folder: Path, place: Path, checkpoint: Path | None) -> Run:
    history = read_history(checkpoint or folder)
    if checkpoint:
        # Beside the run's own evaluation, this one makes a row of its own.
        known = history.settings or {"checkpoint": str(checkpoint)}
        asked = {key: x for key, x in _settings(folder).items() if key in ("env.id", "threshold") and x}
        history = History(known | {"job": "evaluate"} | asked, history.curves)
    elif not any(folder.iterdir()):
        raise FlipsafeError("failed before it began")
    elif not history.settings:
        raise FlipsafeError(f"damaged: it has no {CONFIG} that can be read")
    if cause := _lacking(place, history.settings, trained_here=not checkpoint):
        raise FlipsafeError(cause)
    summary = upgrade_evaluation(json.loads((place / EVALUATION).read_bytes()), history.settings)
    return Run.of(name, summary, history, place)


def _lacking(folder: Path, settings: dict[str, Any], trained_here: bool) -> str | None:
    """Why a folder has no evaluation of its final policy, if it has none."""
    wanted, marker = settings.get("steps"), folder / FINISHED
    finished = json.loads(marker.read_bytes())["steps"] if marker.exists() else None
    if (folder / EVALUATION).exists() and not (trained_here and finished not in (None, wanted)):
        return None
    if (folder / FLIP).exists():
        return json.loads((folder / FLIP).read_bytes())["verdict"]
    if not trained_here or "levels" in settings or not wanted or finished == wanted:
        return "unfinished or failed: it has no evaluation"
    done = max((row["steps"] for row in read_metrics(folder)), default=0) if (folder / METRICS).exists() else 0
    return f"unfinished or failed: it has done {done:,.0f} of {wanted:,.0f} steps"
