"""Where Hydra finds its configs: the user's folder first, then the packaged files, then the registries.

Hydra composes plain values. `parsing.typed` then checks every key, whether it came from a file or a command line.
"""

from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlencode

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf

from flipsafe.conf import files
from flipsafe.conf.schema import COMMANDS
from flipsafe.conf.store import CHOICES, GROUPS, PACKAGED, default_keys, groups_of, option_keys, options

OURS = "packaged-"  # before a name, it skips the user's folder


def install(command: str, primary: str, folder: Path | None) -> None:
    """Have Hydra compose `primary` for this command. Settings go in the path, which launchers send to their jobs."""
    settings = {"command": command, "primary": primary, "folder": str(folder.resolve()) if folder else ""}
    OnSearchPath.path = f"{Source.scheme()}://{urlencode(settings)}"
    Plugins.instance().register(Source)
    Plugins.instance().register(OnSearchPath)


def compose(primary: str, overrides: list[str], with_hydra: bool = False) -> DictConfig:
    """The config that an app would get."""
    # A module that holds no config files. `hydra.initialize` needs none, but takes 15 ms to inspect the stack.
    with hydra.initialize_config_module("flipsafe.conf.schema", version_base="1.3"):
        return hydra.compose(primary, overrides, return_hydra_config=with_hydra)


class OnSearchPath(SearchPathPlugin):
    path: ClassVar[str]

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append("flipsafe", self.path)


class Source(ConfigSource):
    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        settings = dict(parse_qsl(self.path))
        self.command, self.primary = settings["command"], settings["primary"]
        self.folders = [Path(settings["folder"])] if "folder" in settings else []
        self.keys = {field.name for field in fields(COMMANDS[self.command])}
        self.groups = groups_of(COMMANDS[self.command])

    @staticmethod
    def scheme() -> str:
        return "flipsafe"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        # A folder that happens to be called `out` or `seed` must not turn that key into a group.
        if config_path in self.keys:
            return config_path in self.groups
        return any((folder / config_path).is_dir() for folder in self.folders)

    def is_config(self, config_path: str) -> bool:
        group, name, own = self._find(config_path)
        return bool(own) or self._is_packaged(group, name)

    def load_config(self, config_path: str) -> ConfigResult:
        group, name, own = self._find(config_path)
        header: dict[str, str | None] = {"package": None}
        if config_path == "schema":
            return ConfigResult(self.provider, self.full_path(), self._schema(), header)
        path = own or PACKAGED / group / f"{name}.yaml"
        if not path.is_file():
            return ConfigResult(self.provider, self.full_path(), OmegaConf.create(option_keys(group, name)), header)
        text, tree = files.read(path)
        header = self._get_header_dict(text)
        if not own and name in COMMANDS:
            tree["defaults"] = [OURS + entry if entry == "common" else entry for entry in tree["defaults"]]
            return ConfigResult(self.provider, self.full_path(), OmegaConf.create(tree), header)
        if not group or header["package"] == "_global_":
            files.lift_choices(tree, path, self.groups, root=not group)
        entries = tree.get("defaults") or []
        if group and own and not entries and self._is_packaged(group, name):
            entries = [name]
        entries = self._order(entries, group, name, own=bool(own), primary=config_path == self.primary)
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(tree | {"defaults": entries}), header)

    def _find(self, config_path: str) -> tuple[str, str, Path | None]:
        """The group, the name, and the user's file if there is one."""
        group, _, name = config_path.removesuffix(".yaml").removesuffix(".yml").rpartition("/")
        skip = name.startswith(OURS) or config_path == "schema"
        found = [files.find(folder / config_path) for folder in self.folders if not skip]
        return group, name.removeprefix(OURS), found[0] if found else None

    def _is_packaged(self, group: str, name: str) -> bool:
        if group in CHOICES:
            return name in options(group) or ":" in name
        return not group and (name == "schema" or (PACKAGED / f"{name}.yaml").is_file())

    def _order(self, entries: list[Any], group: str, name: str, own: bool, primary: bool) -> list[Any]:
        """A defaults list in which the command's own config comes first, and nothing packaged overwrites the file."""
        packaged = [OURS + self.command] if primary else []
        rest: list[Any] = []
        overrides: list[Any] = []
        for entry in entries:
            if not isinstance(entry, str):
                is_override = isinstance(entry, dict) and any(str(key).startswith("override ") for key in entry)
                (overrides if is_override else rest).append(entry)
                continue
            _, other, file = self._find(f"{group}/{entry}".lstrip("/"))
            if not self._is_packaged(group, other) or (own and file and other != name):
                rest.append(entry)
            elif group or other not in (*COMMANDS, "common"):  # the primary config brings these in, once
                packaged.append(OURS + other)
        return [*packaged, *rest, *([] if "_self_" in rest else ["_self_"]), *overrides]

    def _schema(self) -> DictConfig:
        """The command's defaults. Its groups are open, so that a key such as `risk.limits.vases` needs no `+`."""
        node = OmegaConf.create(
            default_keys(COMMANDS[self.command]) | {group: {} for group in self.groups if group in GROUPS}
        )
        for group in self.groups:
            OmegaConf.set_struct(node[group], False)
        return node

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = set(options(config_path)) if config_path in CHOICES and results_filter != ObjectType.GROUP else set()
        if results_filter != ObjectType.CONFIG and not config_path:
            names |= set(self.groups)
        if results_filter != ObjectType.GROUP:
            names |= {path.stem for folder in self.folders for path in (folder / config_path).glob("*.y*ml")}
        return sorted(names)
