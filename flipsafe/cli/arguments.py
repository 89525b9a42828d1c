"""The command line as people type it, put into the form that Hydra wants."""

import argparse
import os
import re
import shlex
from dataclasses import dataclass, fields
from pathlib import Path

from flipsafe.conf import files
from flipsafe.conf.schema import COMMANDS
from flipsafe.conf.store import groups_of, option_name
from flipsafe.errors import FlipsafeError

HYDRA_FLAGS = (
    "--hydra-help", "--version", "--resolve", "--package", "-p", "--run", "-r", "--shell-completion", "-sc",
    "--experimental-rerun", "--info", "-i",
)  # fmt: skip
SUBJECTS = {"evaluate": "checkpoint", "export": "checkpoint", "compare": "runs"}  # the key that a lone path lacks
QUOTES = "'\""


@dataclass
class Arguments:
    overrides: list[str]
    flags: list[str]  # for Hydra
    config: str
    folder: Path | None  # of the user's config files
    sweep: bool
    help: bool
    show: bool  # print the config, and run nothing


def parse(command: str, words: list[str]) -> Arguments:
    parser = argparse.ArgumentParser(f"flipsafe {command}", add_help=False, allow_abbrev=False)
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp", type=Path)
    parser.add_argument("--cfg", "-c")
    overrides = [word for word in words if _is_override(word)]
    known, flags = parser.parse_known_args([word for word in words if word not in overrides])
    if flags and flags[0].partition("=")[0] not in HYDRA_FLAGS:
        advice = "Write each setting as key=value, with no dashes and no spaces."
        if command in SUBJECTS and os.path.lexists(flags[0]):
            advice = f"Write it as {shlex.quote(f'{SUBJECTS[command]}={flags[0]}')}"
        raise FlipsafeError(f"Cannot read '{flags[0]}'. {advice}")
    show = known.help or (known.cfg == "job" and not flags)
    sweep = known.multirun or "hydra.mode=MULTIRUN" in overrides
    return Arguments(
        [_override(word, COMMANDS[command], sweep) for word in [*_implied(overrides, COMMANDS[command]), *overrides]],
        [] if show else [*flags, *(["--cfg", known.cfg] if known.cfg else ["-m"] if sweep else [])],
        *_config_file(known.config_name, known.config_dir, command),
        sweep,
        known.help,
        show,
    )


def _is_override(word: str) -> bool:
    """A path into a sweep, such as runs/grid/seed=0/config.yaml, only looks like one."""
    key = re.match(r"[+~\w][\w.+/@]*=|~\w", word)
    return bool(key and not ("/" in key[0] and os.path.lexists(word)))


def _config_file(name: str | None, folder: Path | None, command: str) -> tuple[str, Path | None]:
    """A named file is looked for in the current folder too, and may be a path."""
    if folder and not folder.expanduser().is_dir():
        raise FlipsafeError(f"--config-dir {folder} is not a folder. A file goes after --config-name.")
    path = ((folder or Path()) / Path(name or command).expanduser()).expanduser()
    if (name or folder) and files.find(path):
        return path.name, path.parent
    return name or command, folder and folder.expanduser()


def _implied(overrides: list[str], schema: type) -> list[str]:
    """A saved barrier needs no `shield=barrier` beside it."""
    given = {key: value for key, _, value in (word.lstrip("+").partition("=") for word in overrides)}
    open_choice = "shield" in groups_of(schema) and not given.keys() & {"shield", "shield.name"}
    return ["shield=barrier"] if open_choice and given.get("shield.init", "null") != "null" else []


def _override(word: str, schema: type, sweep: bool) -> str:
    key, _, value = word.partition("=")
    if word.startswith("~") or key.lstrip("+").partition(".")[0] not in {field.name for field in fields(schema)}:
        return word
    # The command's own keys need no `+`, and Hydra would refuse it for those that exist.
    key = key.lstrip("+")
    group = key.removesuffix(".name")
    if group in groups_of(schema) and not re.search(r"[({]", value):
        if value.startswith("["):
            raise FlipsafeError(f"{group} takes one name. To try several, use -m {group}=first,second.")
        return f"{group}={','.join(_quoted(option_name(group, name.strip(QUOTES))) for name in value.split(','))}"
    if key not in files.PATH_KEYS or value in ("", "null", "[]") or value.lstrip("[")[:1] in QUOTES or "${" in value:
        return f"{key}={value}"
    if value.startswith("[") and value.endswith("]"):
        return f"{key}=[{','.join(_quoted(path.strip()) for path in _split(value[1:-1]))}]"
    return f"{key}={','.join(map(_quoted, _split(value) if sweep else [value]))}"


def _split(text: str) -> list[str]:
    """At commas, but not at those inside the name of something that exists, such as a sweep's algo=cpo,seed=0."""
    pieces, paths = text.split(","), []
    while pieces:
        joins = range(min(len(pieces), 32), 1, -1)
        # Path.exists would raise at a name that is too long.
        count = next((n for n in joins if os.path.lexists(os.path.expanduser(",".join(pieces[:n]).strip()))), 1)  # noqa: PTH111
        paths.append(",".join(pieces[:count]))
        del pieces[:count]
    return paths


def _quoted(text: str) -> str:
    """Hydra's grammar takes no accents or brackets, and reads 2024.10 as a number."""
    if re.fullmatch(r"(?!(?:true|false|null|inf|nan)$)[a-z][\w:./-]*", text, re.ASCII | re.IGNORECASE):
        return text
    return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), text) + "'"
