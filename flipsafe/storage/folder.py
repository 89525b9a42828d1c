"""A job's output folder: its name, one owner at a time, and one config and one identity for all that it holds."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.storage.checkpoint import POLICY, STATE
from flipsafe.storage.files import set_aside, write_bytes, writing
from flipsafe.storage.identity import IDENTITY, Identity
from flipsafe.storage.metrics import METRICS
from flipsafe.storage.migrations import run_folder
from flipsafe.storage.run_files import CHECKPOINTS, FINISHED
from flipsafe.storage.settings import (
    ALWAYS_FREE,
    CONFIG,
    Settings,
    config_text,
    differences,
    settings_of,
    stored_config,
    was_edited,
    with_old_defaults,
    written_config,
)
from flipsafe.storage.starts import MEMORY, STARTS

EVALUATION = ("evaluation.json", "episodes.csv", "report.html", "plots", "video.mp4")
POLICY_RESULTS = (POLICY, *EVALUATION)
# Whatever some job writes. A folder that has one of these but no config.yaml of ours is someone else's.
RESULTS = (
    *POLICY_RESULTS,
    *(METRICS, STATE, FINISHED, f"{CHECKPOINTS}/step-*.safetensors"),
    *(MEMORY, *(start.copy for start in STARTS)),
    *("flip.json", "levels.json", "comparison.csv", "summary.csv", "table.tex", "aggregate.csv"),
)


def default_folder(
    config: Any, *words: str, free: frozenset[str] = frozenset(), identity: Identity | None = None
) -> str:
    """A readable name that the same command finds again, and that no other config or identity shares."""
    fixed = sorted((key, x) for key, x in settings_of(config).items() if key not in free | ALWAYS_FREE)
    digest = hashlib.sha256(repr(fixed).encode()).hexdigest()[:6]
    name = _stem(config, words) + digest
    if identity is None:
        return name
    # The suffix cannot be worked out again once the `init` policy is gone, though the run has its own copy.
    made = sorted(path.parent for path in Path().glob(f"{name}-*/{IDENTITY}"))
    return next((str(folder) for folder in made if not identity.changes(folder)), name + identity.suffix)


def old_default_folder(config: Any, *words: str, free: frozenset[str] = frozenset()) -> str | None:
    """The folder that an earlier release made for this command, if there is one. Open values must still be None."""
    for name in sorted(map(str, Path().glob(_stem(config, words) + "[0-9a-f]" * 6))):
        try:
            written = written_config(Path(name))
        except FlipsafeError:
            continue
        if not run_folder.is_old(written):
            continue
        given = settings_of(with_old_defaults(config, Path(name)))
        chosen = {key for key in (*run_folder.CHOSEN_LATE, "env.id", "env.backend") if given.get(key) is None}
        same = not differences(run_folder.upgrade(written), given, free | chosen)
        if same and run_folder.chose_alike(name, written, given):
            return name
    return None


def as_begun(task: Task, config: Any, out: str | Path | None) -> Task:
    """The task on the back end that the folder began with, unless the config names one. A task's default can change."""
    old = stored_config(Path(out).expanduser()) if out else {}
    begun = old.get("env.id") == task.id and old.get("env.backend") == "official" and task.backend == "native"
    return replace(task, backend="official") if begun and config.env.backend is None else task


def check_folder(folder: Path, config: Any, free: frozenset[str], identity: Identity | None = None) -> None:
    """Refuse a folder that holds others' files, or the work of another config or code. Keys in `free` may differ."""
    if folder.exists() and not folder.is_dir():
        raise FlipsafeError(f"out={folder} is a file, not a folder.")
    old, new = stored_config(folder), settings_of(config)
    if not old:
        found = [path for pattern in RESULTS for path in folder.glob(pattern)] + Identity.foreign(folder)
        if found:
            raise FlipsafeError(
                f"{folder} already holds a {found[0].relative_to(folder)} from elsewhere. Choose another out."
            )
        return
    if _job(old) != _job(new):
        raise FlipsafeError(f"{folder} holds {_job(old)}, not {_job(new)}. Choose another out.")
    if changed := differences(old, new, free):
        raise FlipsafeError(f"{folder} was made with another config: {changed}. Choose another out.")
    if identity and (changed := identity.changes(folder)):
        raise FlipsafeError(
            f"{folder} was made with another task or other code: {changed}. Choose another out. "
            f"If the change cannot affect a run, delete {folder / IDENTITY} to go on with this one."
        )


@contextmanager
def claim(
    folder: Path, config: Any, free: frozenset[str] = frozenset(), identity: Identity | None = None
) -> Iterator[list[str]]:
    """Hold the folder for this process, and record its config and identity. Yields what the user should be told.

    The system frees the lock if the process dies.
    """
    check_folder(folder, config, free, identity)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise FlipsafeError(f"Another process is working in {folder}.") from None
    with lock:
        check_folder(folder, config, free, identity)
        new = not (folder / CONFIG).exists()
        # Before the config, so that a crash cannot leave a run without its identity.
        notes = identity.record(folder, new) if identity else []
        if not new and was_edited(folder):
            set_aside(folder, "config", [], leave=[CONFIG])
        write_bytes(folder / CONFIG, config_text(folder, config))
        try:
            yield notes
        finally:
            if identity:
                identity.excuse_own_changes()


def _stem(config: Any, words: tuple[str, ...]) -> str:
    seed = [f"seed{config.seed}"] if hasattr(config, "seed") else []
    return "runs/" + re.sub(r"[^\w.-]+", "_", "-".join([*words, *seed, ""]))


def _job(settings: Settings) -> str:
    kinds = {"checkpoint": "an evaluation", "levels": "a flip", "runs": "a comparison"}
    return next((kind for key, kind in kinds.items() if key in settings), "a training run")
