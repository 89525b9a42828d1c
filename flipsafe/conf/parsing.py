"""From what Hydra composed, or failed to compose, to a typed config or a short error."""

import re
from dataclasses import fields, is_dataclass
from typing import Any

from hydra.errors import MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from flipsafe.conf.store import GROUPS
from flipsafe.errors import FlipsafeError, unknown

KINDS = {"algo": "algorithm", "env": "task", "risk": "risk measure"}


def typed(composed: DictConfig, schema: type) -> Any:
    """The composed config as `schema`. Keys added with `+` are refused too: no job would read them."""
    given = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    assert isinstance(given, dict)
    node = OmegaConf.structured(schema)
    for group in GROUPS.keys() & node.keys() & given.keys():
        name = given[group].get("name") if isinstance(given[group], dict) else given[group]
        if name not in GROUPS[group]:
            raise unknown(KINDS.get(group, group), str(name), GROUPS[group])
        node[group] = GROUPS[group][name]
    return OmegaConf.to_object(OmegaConf.merge(node, given))


def explain(error: Exception, schema: type) -> FlipsafeError:
    """A short version of an error that Hydra, OmegaConf or YAML raised over the user's input."""
    if isinstance(error, UnicodeDecodeError):
        return FlipsafeError("A config file is not in UTF-8. Save it again with that encoding.")
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).partition("/")
        if group == "env" and ":" in name:
            return FlipsafeError(f"'{name}' is not a built-in task. For your own, use env=gym env.id={name}.")
        return unknown(KINDS.get(group, group), name, error.options)
    cause: BaseException | None = error
    while cause and not isinstance(cause, OmegaConfBaseException):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        override = re.search(r"Could not override '(.+?)'", str(error))
        return _unknown_key(override[1] if override else str(cause.full_key), schema)
    if isinstance(cause, OmegaConfBaseException):
        return FlipsafeError(f"Bad value for {cause.full_key}: {str(cause).splitlines()[0].rstrip('.')}.")
    if stray := re.match(r"Could not override '(.+?)'", str(error)):
        return _unknown_key(stray[1], schema)
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and "http" not in line]
    return FlipsafeError(" ".join(lines[:4]))


def _unknown_key(key: str, schema: type) -> FlipsafeError:
    group, _, leaf = key.partition(".")
    owners = [name for name, option in GROUPS.get(group, {}).items() if leaf in _keys(option())]
    if owners and group in _keys(schema()):
        return FlipsafeError(f"The key '{key}' goes only with {' or '.join(f'{group}={name}' for name in owners)}.")
    keys = _keys(schema())
    keys += [f"{g}.{k}" for g in GROUPS if g in keys for option in GROUPS[g].values() for k in _keys(option())]
    return unknown("key", key, keys, listed=0)


def _keys(config: Any) -> list[str]:
    keys = []
    for field in fields(config):
        value = getattr(config, field.name)
        keys += [
            field.name,
            *(f"{field.name}.{key}" for key in (_keys(value) if is_dataclass(value) else ())),
        ]
    return keys
