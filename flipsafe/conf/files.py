"""Config files as people write them, put into the form that Hydra wants."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from flipsafe.conf.store import CHOICES, GROUPS, option_name, options
from flipsafe.errors import FlipsafeError

PATH_KEYS = ("out", "checkpoint", "candidates", "init", "runs", "shield.init", "env.python")
WITHHELD = "<to be given again>"


def find(stem: Path) -> Path | None:
    """The file of a config's name, which may have its ending already."""
    if stem.suffix in (".yaml", ".yml"):
        return stem if stem.is_file() else None
    found = [path for ending in ("yaml", "yml") if (path := Path(f"{stem}.{ending}")).is_file()]
    if len(found) > 1:
        raise FlipsafeError(f"Both {found[0]} and {found[1].name} exist. Name one with its ending.")
    return found[0] if found else None


def read(path: Path) -> tuple[str, dict[str, Any]]:
    """A file's text and its keys."""
    try:
        text = path.read_text("utf-8-sig")
        # Every value as it was typed, since the folder 2024.10 is not the number 2024.1.
        verbatim = yaml.load(text, yaml.BaseLoader) or {}
        if not isinstance(verbatim, dict):
            raise FlipsafeError(f"{path} must hold lines of `key: value`, with a space after each colon.")
        tree: Any = OmegaConf.to_container(OmegaConf.create(text)) if verbatim else {}
    except UnicodeDecodeError:
        raise FlipsafeError(f"{path} is not in UTF-8. Save it again with that encoding.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise FlipsafeError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {cause}.") from None
    if not isinstance(tree.get("defaults") or [], list):
        raise FlipsafeError(f"{path}: `defaults` must be a list, such as `defaults: [train, _self_]`.")
    return text, tree | {key: verbatim[key] for key in PATH_KEYS if tree.get(key) is not None and key in verbatim}


def lift_choices(tree: dict[str, Any], path: Path, groups: list[str], root: bool) -> None:
    """Move `algo: cpo` into the defaults list, where Hydra takes choices, and nest keys such as `algo.kl`."""
    stored = path.name == "config.yaml" and {"seed", "out", "threads"} <= tree.keys()
    if stored:
        _disarm(tree, path)
    entries = []
    chosen: dict[str, str] = {}

    def choose(group: str, value: Any) -> None:
        if isinstance(value, list):
            raise FlipsafeError(f"{path}: {group} takes one name. To try several, use -m {group}=first,second.")
        name = option_name(group, value)
        if chosen.setdefault(group, name) != name:
            raise FlipsafeError(f"{path} sets {group} twice: to {chosen[group]} and to {name}.")

    for entry in tree.get("defaults") or []:
        key, value = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else ("", None)
        if (group := str(key).removeprefix("override ").lstrip("/")) in groups:
            choose(group, value)
        else:
            entries.append(entry)
    for group in groups:
        if group in tree and not isinstance(tree[group], dict) and not str(tree[group]).startswith("${"):
            value = tree.pop(group)
            # Beside a choice, an empty `algo:` is a section whose keys were commented out.
            if value is not None or (group == "shield" and group not in chosen):
                choose(group, value)
    for key in [key for key in tree if "." in str(key)]:
        _nest(tree, key, path)
    for group in groups:
        key = "name" if group in GROUPS else "id"
        # A class is imported only for a choice, never for a `name`, which is what a run folder stores.
        named = isinstance(tree.get(group), dict) and tree[group].get(key) in options(group)
        if named and (group in GROUPS or group not in chosen):
            choose(group, tree[group].pop(key))
    if "shield" in set(groups) - chosen.keys() and isinstance(own := tree.get("shield"), dict) and own.get("init"):
        choose("shield", "barrier")
    tree["defaults"] = entries + [{f"override {'' if root else '/'}{group}": name} for group, name in chosen.items()]


def _nest(tree: dict[str, Any], key: str, path: Path) -> None:
    *parents, leaf = key.split(".")
    node = tree
    for parent in parents:
        node = node.setdefault(parent, {})
        if not isinstance(node, dict):
            break
    if not isinstance(node, dict) or leaf in node:
        raise FlipsafeError(f"{path} sets {key} twice.")
    node[leaf] = tree.pop(key)


def _disarm(tree: dict[str, Any], path: Path) -> None:
    """A run folder's config.yaml may be run again, but the code that it names must be named anew by the user."""
    if not (path.parent / ".lock").exists() and not (path.parent / "evaluation.json").exists():
        return
    if tree.keys() & {"defaults", "hydra"} or any(isinstance(tree.get(group), str) for group in CHOICES):
        raise FlipsafeError(f"{path} lies in a run folder, but flipsafe did not write it so. Move it out to use it.")
    env = tree.get("env") or {}
    for node, key in ((env, "id"), *((tree, key) for key in ("checkpoint", "candidates", "functions", "callbacks"))):
        if ":" in str(node.get(key)):
            node[key] = WITHHELD
    if env.get("python"):
        env["python"] = WITHHELD
