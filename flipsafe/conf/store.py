"""The options of each config group: the built-in ones by name, and a user's class as `my_module:MyClass`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from flipsafe.algos import ALGORITHMS, AlgoConfig
from flipsafe.barrier.config import SHIELDS
from flipsafe.components import dotted, locate
from flipsafe.envs.catalog import BUILT_IN
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import MODELS, ModelConfig
from flipsafe.risk.measures import MEASURES, Risk

PACKAGED = Path(__file__).parent
GROUPS: dict[str, dict[str, Any]] = {"algo": ALGORITHMS, "risk": MEASURES, "shield": SHIELDS, "model": MODELS}
BASES: dict[str, type] = {"algo": AlgoConfig, "risk": Risk, "model": ModelConfig}
CHOICES = ("env", *GROUPS)
# What people type for a switch, and what YAML makes of it.
SWITCHES = {
    "shield": dict.fromkeys(("true", "on", "yes"), "barrier") | dict.fromkeys(("false", "off", "no"), "none"),
    "risk": {"false": "none"},
}

_chosen: dict[tuple[str, str], type] = {}  # the users' classes that were named as options, by group and name


def groups_of(schema: type) -> list[str]:
    """A command that plays no task has no groups: the `model` of `export` is a plain value."""
    keys = {field.name for field in fields(schema)}
    return [group for group in CHOICES if group in keys and "env" in keys]


def options(group: str) -> list[str]:
    if group == "env":
        return ["default", "gym", *BUILT_IN]
    return [*GROUPS[group], *sorted(path.stem for path in (PACKAGED / group).glob("*.yaml"))]


def option_name(group: str, value: Any) -> str:
    """`shield=true` is `barrier`, and `null` is `none`."""
    word = str(value).lower()
    return "none" if word in ("none", "null") else SWITCHES.get(group, {}).get(word, dotted(str(value)))


def option_keys(group: str, name: str) -> dict[str, Any]:
    """The keys that choosing an option sets. This is the one place that imports a user's class."""
    if group == "env":
        if name in ("default", "gym"):
            return {"backend": "gym"} if name == "gym" else {}
        return {"id": name} if name in BUILT_IN else {"id": name, "backend": "gym"}
    kind = GROUPS[group].get(name) or _own_class(group, name)
    try:
        return default_keys(kind) | {"name": kind.name}
    except (OmegaConfBaseException, NameError) as error:
        raise FlipsafeError(
            f"{group}={name} has a field that cannot be a key: {str(error).splitlines()[0].rstrip('.')}. "
            "A key is a number, a string, a bool, or a list or dict of these."
        ) from None


def default_keys(kind: type) -> Any:
    return OmegaConf.to_container(OmegaConf.structured(kind))


def class_named(group: str, name: str) -> type | None:
    """Imports nothing, so that a `name` in a stored config runs no code."""
    return GROUPS[group].get(name) or _chosen.get((group, name))


def _own_class(group: str, reference: str) -> Any:
    if group not in BASES:
        raise FlipsafeError(f"{group}={reference}: only {', '.join(BASES)} take a class of your own.")
    kind, base = locate(reference), BASES[group]
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise FlipsafeError(f"{group}={reference} must be a subclass of {base.__module__}.{base.__name__}.")
    for own in (parent for parent in kind.__mro__ if issubclass(parent, base)):
        if "__dataclass_fields__" not in vars(own):
            raise FlipsafeError(f"{group}={reference}: put @dataclass above the class {own.__name__}.")
        # @dataclass ignores `clip = 0.1`, and its __init__ would set the parent's value.
        for field in fields(own):  # type: ignore[arg-type]
            if field.init and field.name in vars(own) and field.name not in own.__annotations__:
                raise FlipsafeError(f"{group}={reference}: give {own.__name__}.{field.name} a type annotation.")
    _chosen[group, kind.name] = kind  # type: ignore[attr-defined]
    return kind
