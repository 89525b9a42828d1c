"""From the plain values that Hydra composed to a typed config."""

import re
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any, get_args, get_origin, get_type_hints

from omegaconf import DictConfig, OmegaConf

from flipsafe.conf.files import WITHHELD
from flipsafe.conf.hints import unknown_key, unknown_option
from flipsafe.conf.store import GROUPS, class_named, groups_of
from flipsafe.errors import FlipsafeError

POWERS_OF_TEN = {"": 0, "%": -2, "k": 3, "K": 3, "M": 6, "B": 9, "G": 9}


def typed(composed: DictConfig, schema: type) -> Any:
    return OmegaConf.to_object(checked(composed, schema))


def checked(composed: DictConfig, schema: type, resolve: bool = True) -> Any:
    """The composed config with the types of `schema`. Keys added with `+` are refused too: no job would read them."""
    given: Any = OmegaConf.to_container(composed, resolve=resolve, throw_on_missing=resolve)
    node, hints = OmegaConf.structured(schema), _hints(schema)
    for group in [group for group in groups_of(schema) if group in GROUPS and group in given]:
        keys = given[group] = given[group] or {}
        if not isinstance(keys, dict):
            raise FlipsafeError(f"{group} must be chosen by its name, as in {group}={next(iter(GROUPS[group]))}.")
        if "name" in keys:
            hints[group] = _class_of(group, str(keys["name"]))
            node[group] = hints[group]
            node[group].name = keys["name"]
        elif not keys:
            del given[group]
        elif group == "risk":  # keys to change on what a checkpoint has
            known = {key: hint for kind in GROUPS[group].values() for key, hint in _hints(kind).items()}
            given[group] = {key: _parse(x, known.get(key), f"{group}.{key}", schema) for key, x in keys.items()}
        else:
            raise FlipsafeError(f"{group}.{next(iter(keys))} needs {group}= beside it.")
    if "%" in str(given.get("risk", {}).get("limit")) and not getattr(hints["risk"], "probability", True):
        raise FlipsafeError(
            f"risk.limit={given['risk']['limit']} is a probability, and risk={given['risk']['name']} bounds none. "
            "Add risk=chance."
        )
    return OmegaConf.merge(node, _parse_fields(given, hints, "", schema))


def _class_of(group: str, name: str) -> type:
    if kind := class_named(group, name):
        return kind
    if ":" in name:
        raise FlipsafeError(f"{group}.name is {name}, but a name imports nothing. Choose it with {group}={name}.")
    raise unknown_option(group, name)


def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _parse_fields(given: dict[str, Any], hints: dict[str, Any], prefix: str, schema: type) -> dict[str, Any]:
    for key, value in given.items():
        if key not in hints:
            path = f"{prefix}{key}"
            while isinstance(value, dict) and value:
                key, value = next(iter(value.items()))
                path += f".{key}"
            raise unknown_key(path, schema, [prefix + name for name in hints])
    return {key: _parse(value, hints[key], prefix + key, schema) for key, value in given.items()}


def _parse(value: Any, hint: Any, key: str, schema: type) -> Any:
    """Reads numbers wherever the type asks for one. OmegaConf checks the rest."""
    kinds = get_args(hint) if type(None) in get_args(hint) else (hint,)
    kind = kinds[0]
    if value == WITHHELD:
        raise FlipsafeError(f"A run folder's config.yaml chooses no code to run. Give {key}= on the command line.")
    if value is None or (isinstance(value, str) and (value == "???" or "${" in value)):  # left open, for --help
        return value
    if is_dataclass(kind) and isinstance(value, dict):
        return _parse_fields(value, _hints(kind), f"{key}.", schema)
    if get_origin(kind) is list:
        return [_parse(x, get_args(kind)[0], key, schema) for x in (value if isinstance(value, list) else [value])]
    if get_origin(kind) is dict:
        if not isinstance(value, dict):
            raise FlipsafeError(
                f"Bad value for {key}: it takes names with values, as in '{key}={{first:1,second:2}}'. "
                "Without the quotes, a shell takes the braces apart."
            )
        return {name: _parse(x, get_args(kind)[1], f"{key}.{name}", schema) for name, x in value.items()}
    return _number(value, kind, key) if kind in (int, float) else value


def _number(value: Any, kind: type, key: str) -> Any:
    """Also 1%, 10M, and 1e3 for a whole number."""
    parts = re.fullmatch(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([%kKMBG]?)", str(value).strip())
    if not parts:
        if isinstance(value, float) and kind is float:  # inf and nan, which the range checks refuse
            return value
        raise FlipsafeError(f"Bad value for {key}: '{value}' is not a number such as 0.01, 1%, 1e7 or 10M.")
    number = Decimal(parts[1]).scaleb(POWERS_OF_TEN[parts[2]])
    if kind is int and number != int(number):
        raise FlipsafeError(f"{key}={value} must be a whole number.")
    return kind(number)
