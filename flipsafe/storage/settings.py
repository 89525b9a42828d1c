"""A folder's config.yaml: reading it, writing it, and how another config differs from it."""

import re
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import asdict, replace
from datetime import date, datetime
from enum import Enum
from functools import reduce
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import yaml

from flipsafe.errors import FlipsafeError
from flipsafe.storage.migrations import run_folder

Settings = dict[str, Any]  # by dotted key
Config = TypeVar("Config")

CONFIG = "config.yaml"
HEADING = re.compile(rb"# Last written by flipsafe \S+\r?\n")
ALWAYS_FREE = frozenset({"out", "threads", "env.python", "env.max_episode_cost"})  # no policy depends on these
MAPPINGS = ("env.kwargs.", "risk.limits.")  # whose keys the user chooses


class _Dumper(yaml.CSafeDumper):
    """Values passed in Python may be arrays, paths or anything else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent(dumper: _Dumper, value: Any) -> yaml.Node:
    if hasattr(value, "tolist"):
        return dumper.represent_data(value.tolist())
    if isinstance(value, Path | str | Enum):
        return dumper.represent_str(str(value))
    if isinstance(value, Mapping):
        return dumper.represent_data(dict(value))
    if isinstance(value, Sequence | Set):
        return dumper.represent_data(sorted(value, key=repr) if isinstance(value, Set) else list(value))
    # Not repr, which holds an address. The folder's identity tells such values apart.
    return dumper.represent_str(f"<{getattr(value, '__qualname__', type(value).__qualname__)}>")


_Dumper.add_multi_representer(object, _represent)
for _kind in (set, bytes, date, datetime):  # YAML has these, but JSON does not
    _Dumper.add_representer(_kind, _represent)


def flatten(tree: dict[str, Any], prefix: str = "") -> Settings:
    """Nested settings under the dotted keys that the command line uses."""
    flat: Settings = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def settings_of(config: Any) -> Settings:
    """A config's settings, as they would be read back from its folder."""
    return flatten(plain(asdict(config)))


def plain(tree: dict[str, Any]) -> dict[str, Any]:
    """With nothing but dicts, lists, text and numbers."""
    return yaml.load(_dump(tree), yaml.CSafeLoader)


def written_config(folder: Path) -> Settings:
    """Exactly what a folder's config.yaml holds. Empty for a new folder."""
    path = folder / CONFIG
    if not path.is_file():
        return {}
    text = path.read_bytes()
    try:
        tree = yaml.load(text, yaml.CSafeLoader)
    except yaml.YAMLError:
        tree = None
    written = flatten(tree) if isinstance(tree, dict) else {}
    if not (written.keys() >= run_folder.ALWAYS_WRITTEN or (HEADING.search(text) and "out" in written)):
        raise FlipsafeError(f"{path} is not a config that flipsafe wrote, or it is damaged. Choose another out.")
    return written


def stored_config(folder: Path) -> Settings:
    """The settings that a folder was made with. Empty for a new folder."""
    return run_folder.upgrade(written_config(folder))


def config_text(folder: Path, config: Any) -> bytes:
    """The config.yaml that the folder should hold. One of an earlier release keeps its set of keys."""
    written = written_config(folder)
    if not run_folder.is_old(written):
        return f"# Last written by flipsafe {version('flipsafe')}\n".encode() + _dump(asdict(config))
    tree: dict[str, Any] = {}
    for key, value in (written | {key: x for key, x in settings_of(config).items() if key in written}).items():
        *groups, leaf = key.split(".")
        reduce(lambda node, group: node.setdefault(group, {}), groups, tree)[leaf] = value
    return _dump(tree)


def was_edited(folder: Path) -> bool:
    """Whether someone has added comments to a folder's config.yaml, or laid it out anew."""
    text = (folder / CONFIG).read_bytes()
    return HEADING.sub(b"", text) != _dump(yaml.safe_load(text))


def with_old_defaults(config: Config, folder: Path) -> Config:
    """The config as the release that made `folder` would have read it."""
    groups: dict[str, Any] = {}
    for key, value in run_folder.kept_defaults(written_config(folder)).items():
        name, _, leaf = key.partition(".")
        group: Any = groups.get(name, getattr(config, name, None))
        if leaf != "name" and leaf in getattr(group, "__dict__", ()) and vars(group)[leaf] == vars(type(group)())[leaf]:
            groups[name] = replace(group, **{leaf: value})
    return replace(config, **groups)  # type: ignore[type-var]


def differences(old: Settings, new: Settings, free: Collection[str] = ()) -> str:
    """The first few settings that differ, in words. Empty if only those in `free` do."""
    exempt = (*free, *ALWAYS_FREE)
    keys = [key for key in new | old if (key in old and key in new) or key.startswith(MAPPINGS)]
    keys = [key for key in keys if not any(f"{key}.".startswith(f"{name}.") for name in exempt)]
    pairs = {key: (old.get(key, "unset"), new.get(key, "unset")) for key in keys}
    changed = [key for key, (there, here) in pairs.items() if there != here and repr(there) != repr(here)]
    changed.sort(key=lambda key: not key.endswith(("name", "id")))
    return "; ".join("{} is {} there and {} here".format(key, *pairs[key]) for key in changed[:4])


def _dump(tree: dict[str, Any]) -> bytes:
    return yaml.dump(tree, Dumper=_Dumper, encoding="utf-8", allow_unicode=True, sort_keys=False)
