"""A job's output folder: one owner at a time, one config, and files that are whole or absent."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import yaml

from flipsafe.conf.defaults import IMPLIED, flatten
from flipsafe.conf.schema import JobConfig
from flipsafe.errors import FlipsafeError

CONFIG = "config.yaml"
POLICY_RESULTS = ("policy.safetensors", "evaluation.json", "episodes.csv", "report.html", "plots")
RESULTS = (*POLICY_RESULTS, "metrics.csv", "flip.json")
ALWAYS_FREE = frozenset({"out", "threads", "env.python"})


def write_bytes(path: Path, data: bytes) -> None:
    """Write so that a crash or a full disk leaves the old file as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False).encode() + b"\n")


def stored_config(folder: Path) -> dict[str, Any]:
    """The settings that a folder was made with, by dotted key. Empty for a new folder."""
    path = folder / CONFIG
    if not path.exists():
        return {}
    try:
        tree = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        tree = None
    if not isinstance(tree, dict) or "seed" not in tree or "out" not in tree:
        raise FlipsafeError(f"{path} is not a config that flipsafe wrote. Choose another out.")
    return IMPLIED | flatten(tree)


def check_folder(folder: Path, config: JobConfig, free: frozenset[str]) -> None:
    """Refuse a folder that holds the work of another config. The keys in `free` may differ."""
    if folder.exists() and not folder.is_dir():
        raise FlipsafeError(f"out={folder} is a file, not a folder.")
    old, new = stored_config(folder), flatten(asdict(config))
    if not old:
        for name in RESULTS:
            if (folder / name).exists():
                raise FlipsafeError(f"{folder} already holds a {name} from elsewhere. Choose another out.")
        return
    if _job(old) != _job(new):
        raise FlipsafeError(f"{folder} holds {_job(old)}, not {_job(new)}. Choose another out.")
    changed = [key for key in new if key in old and old[key] != new[key] and key not in free | ALWAYS_FREE]
    if changed:
        changed.sort(key=lambda key: not key.endswith(("name", "id")))
        shown = "; ".join(f"{key} is {old[key]} there and {new[key]} here" for key in changed[:4])
        raise FlipsafeError(f"{folder} was made with another config: {shown}. Choose another out.")


@contextmanager
def claim(folder: Path, config: JobConfig, free: frozenset[str] = frozenset()) -> Iterator[None]:
    """Hold the folder for this process and record its config. The system frees the lock if the process dies."""
    check_folder(folder, config, free)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise FlipsafeError(f"Another process is working in {folder}.") from None
    with lock:
        check_folder(folder, config, free)
        write_bytes(
            folder / CONFIG,
            yaml.safe_dump(asdict(config), encoding="utf-8", allow_unicode=True, sort_keys=False),
        )
        yield


def set_aside(folder: Path, label: str, names: Sequence[str]) -> None:
    """Move results into earlier/<label>, so that they are neither lost nor taken for those to come."""
    target = folder / "earlier" / label
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (folder / name).exists() and not (target / name).is_dir():
            (folder / name).replace(target / name)


def _job(settings: dict[str, Any]) -> str:
    return "an evaluation" if "checkpoint" in settings else "a flip" if "levels" in settings else "a training run"
