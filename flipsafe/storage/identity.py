"""What a run depends on that its config does not show: the user's code, the task's spaces and what it starts from."""

import hashlib
import platform
import sys
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import load_env_creator

from flipsafe.conf.schema import TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.storage import starts
from flipsafe.storage.files import file_digest, read_json, write_json
from flipsafe.storage.fingerprint import fingerprints, is_users
from flipsafe.storage.opened import files_read

IDENTITY = "identity.json"
FORMAT, VERSION = "flipsafe folder", 2
START_PARTS, FILE_PART = tuple(start.words for start in starts.STARTS), "the file "
LARGEST_READ = 2**28  # bytes; a larger data file counts by its size

# An env may count its steps in a global, or fill a cache. Maps a part and its digest after a job to the one before.
_own_changes: dict[tuple[str, str], str] = {}


@dataclass
class Identity:
    roots: dict[str, Any] = field(default_factory=dict, repr=False)  # the user's objects that the run uses
    parts: dict[str, str] = field(default_factory=dict)  # digests, under names that a message can show

    @property
    def suffix(self) -> str:
        """Ends the name of a default folder."""
        return f"-{_digest(self.parts)[:6]}" if self.parts else ""

    def changes(self, folder: Path) -> str:
        """How the folder's identity differs, in words. Empty if it does not, or if the folder has none."""
        if not (folder / IDENTITY).exists():
            return ""
        stored = _read(folder)
        old = stored["parts"]
        changed = [name for name in self.parts if old.get(name, self.parts[name]) != self.parts[name]]
        # A run has its own copy of what it starts from, so the original may be gone; and an env may have cached a file.
        one_sided = sorted(old.keys() ^ self.parts.keys())
        changed = changed or [name for name in one_sided if not name.startswith((*START_PARTS, FILE_PART))]
        if not changed:
            return ""
        words = ", ".join(changed[:4]) + (f" and {len(changed) - 4} more" if len(changed) > 4 else "") + " changed"
        then, now = (text.rpartition(".")[0] for text in (stored["python"], platform.python_version()))
        return words if then == now else f"{words}, or only seem to since Python was {then} and is {now}"

    def record(self, folder: Path, new: bool) -> list[str]:
        """Store this identity in a folder that has none. Returns what the user should know about that folder."""
        if not new and (folder / IDENTITY).exists():
            stored = _read(folder)
        else:
            stored = {"format": FORMAT, "version": VERSION, "flipsafe": version("flipsafe") if new else None}
            stored |= {"python": platform.python_version(), "from_start": new, "parts": self.parts}
            write_json(folder / IDENTITY, stored)
        notes = []
        if self.roots and not stored["from_start"]:
            notes.append(
                f"{folder} has no record of the code that it began with, so your environment could not be checked. "
                "If that has changed since, choose another out."
            )
        if stored["flipsafe"] not in (None, version("flipsafe")):
            notes.append(f"{folder} was begun by flipsafe {stored['flipsafe']}, and this is {version('flipsafe')}.")
        if new and self.parts and folder.name.endswith(self.suffix):
            others = folder.parent.glob(f"{folder.name.removesuffix(self.suffix)}-*/{IDENTITY}")
            for path in sorted(set(others) - {folder / IDENTITY}, key=lambda path: path.stat().st_mtime)[-1:]:
                notes.append(f"Starting anew in {folder}: since {path.parent} was made, {self.changes(path.parent)}.")
        return notes

    def excuse_own_changes(self) -> None:
        """What the user's code has done to its own values while it ran is not a change of task."""
        for name, digest in fingerprints(self.roots).items():
            if self.parts.get(name, digest) != digest:
                _own_changes[name, digest] = self.parts[name]

    @staticmethod
    def foreign(folder: Path) -> list[Path]:
        """The folder's identity.json, if flipsafe did not write it."""
        try:
            if (folder / IDENTITY).exists():
                _read(folder)
        except FlipsafeError:
            return [folder / IDENTITY]
        return []


def identify(config: TrainConfig, task: Task) -> Identity:
    """The identity of a training or a flip. That of a built-in task, algorithm, model and measure is empty."""
    roots: dict[str, Any] = {
        f"the class of {group}": kind
        for group in ("algo", "model", "risk")
        if not (kind := type(getattr(config, group))).__module__.startswith("flipsafe.")
    }
    if task.backend == "gym":
        roots |= {"env.kwargs": task.kwargs, **_maker(task)}
    # Taken before the env is made, since that may already change what its module holds.
    identity = Identity(roots, _as_begun(roots))
    parts, classes = identity.parts, [kind for kind in roots.values() if isinstance(kind, type)]
    if task.backend == "gym":
        with files_read() as files, closing(catalog.make_env(task, 1, np.random.SeedSequence(0))) as probe:
            probe.reset()
            made = _made(probe)
            parts |= _as_begun(made) | parts
        roots |= made
        classes += made["the env's classes"]
        parts |= {f"{FILE_PART}{path.name}": _data_digest(path) for path in sorted(files)}
        identity.excuse_own_changes()
    parts |= _packages(classes) | starts.digests(config)
    return identity


def recorded_digest(folder: Path) -> str | None:
    """Of the identity that a folder has had from its start, if it has."""
    stored = _read(folder) if (folder / IDENTITY).exists() else None
    return _digest(stored["parts"]) if stored and stored["from_start"] else None


def _digest(parts: dict[str, str]) -> str:
    return hashlib.sha256(repr(sorted(parts.items())).encode()).hexdigest()[:16]


def _as_begun(roots: dict[str, Any]) -> dict[str, str]:
    return {name: _own_changes.get((name, digest), digest) for name, digest in fingerprints(roots).items()}


def _made(probe: Any) -> dict[str, Any]:
    """What only a finished env shows: a factory may reach it through an id, as in `gymnasium.make("Mine-v0")`."""
    from flipsafe.envs.hosted.env_group import layers, time_limits

    env = probe.group.envs[0]
    spec = getattr(layers(env)[-1], "spec", None)
    return {
        "the observation space": probe.observation_space,
        "the action space": probe.action_space,
        "the env's classes": [type(layer) for layer in layers(env)],
        "the env's arguments": [getattr(spec, "kwargs", None), time_limits(env)],
    }


def _packages(classes: list[type]) -> dict[str, str]:
    """An env or a component from an installed package counts with all of that package's Python files."""
    names = {base.__module__.partition(".")[0] for kind in classes for base in kind.__mro__}
    parts = {}
    for name in sorted(names - {"flipsafe", "gymnasium", *sys.stdlib_module_names}):
        if not is_users(name) and (module := sys.modules.get(name)):
            folders = [Path(folder) for folder in getattr(module, "__path__", ())]
            files = sorted(file for folder in folders for file in folder.rglob("*.py")) or [Path(str(module.__file__))]
            parts[f"the package {name}"] = _digest({str(index): file_digest(x) for index, x in enumerate(files)})
    return parts


def _data_digest(path: Path) -> str:
    return file_digest(path) if (size := path.stat().st_size) <= LARGEST_READ else f"{size} bytes"


def _maker(task: Task) -> dict[str, Any]:
    from flipsafe.envs.user import find_spec

    if task.factory is not None:
        return {"the env's factory": task.factory}
    spec = find_spec(task.id)
    entries = [spec.entry_point, *(wrapper.entry_point for wrapper in spec.additional_wrappers)]
    try:
        makers: list[Any] = [load_env_creator(entry) if isinstance(entry, str) else entry for entry in entries]
    except Exception:  # making the env reports this
        makers = entries
    arguments = [spec.kwargs, spec.max_episode_steps, [wrapper.kwargs for wrapper in spec.additional_wrappers]]
    return {"the env's registration": [makers, arguments]}


def _read(folder: Path) -> dict[str, Any]:
    keys = ("format", "version", "flipsafe", "python", "from_start", "parts")
    stored = read_json(folder / IDENTITY, dict, keys, "Delete it to go on without a check of your code.")
    if stored["version"] > VERSION:
        raise FlipsafeError(f"{folder} has format version {stored['version']}, newer than {VERSION}. Upgrade flipsafe.")
    return stored
