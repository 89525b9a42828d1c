"""The models and functions that a policy file names but does not hold. The user gives them again."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from flipsafe.components import locate
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import MODELS, ModelConfig
from flipsafe.policies.foreign import name_of

NOT_STORED = "__not_stored__"  # stands for a setting that is no plain value


def describe_model(model: ModelConfig) -> dict[str, Any]:
    settings = {field.name: _plain(getattr(model, field.name)) for field in fields(model) if field.init}
    return {"name": model.name} | settings


def find_model(description: dict[str, Any], models: Any) -> ModelConfig:
    """`models` is a class, an instance, a `my_module:MyModel` that the user typed, or a list of those.

    The stored settings go with the stored weights, so they win over an instance's.
    """
    name = description["name"]
    settings = {key: value for key, value in description.items() if key != "name" and value != NOT_STORED}
    if ":" not in name:
        model = MODELS[name](**settings)
        try:
            model.check()
        except FlipsafeError as error:
            raise ValueError(error) from None  # it is the file that is wrong, not what the user typed
        return model
    offered = [locate(model) if isinstance(model, str) and ":" in model else model for model in _listed(models)]
    names = [str(getattr(model, "name", "")) for model in offered]
    # The class may have moved to another module since, or have been in a script, whose module is __main__.
    moved = [i for i, other in enumerate(names) if other.partition(":")[2] == name.partition(":")[2]]
    if not moved:
        raise FlipsafeError(
            f"This policy's network is your own {name}, and a file may not choose code to import. If you trust "
            f"it, add {shlex.quote(f'model={name}')} (in Python, model={name.partition(':')[2]})."
        )
    given = offered[names.index(name) if name in names else moved[0]]
    if isinstance(given, type) and (missing := [key for key, x in description.items() if x == NOT_STORED]):
        raise FlipsafeError(f"The file could not hold {name}'s {missing}. Pass an instance that has them.")
    try:
        return given(**settings) if isinstance(given, type) else replace(given, **settings)
    except TypeError as error:
        raise FlipsafeError(f"{name} no longer takes the stored settings ({error}).") from None


def find_functions(names: list[str], functions: Any) -> list[Any]:
    """A function for each stored name. They are matched by name, and what is left over on both sides in order."""
    given = _listed(functions)
    offered = [function if isinstance(function, str) else name_of(function) for function in given]
    spare, chosen = list(range(len(given))), []
    for name in names:
        index = _index(name, [offered[i] for i in spare])
        # A function may stand twice in nested mixtures, and be given once.
        chosen.append(_index(name, offered) if index is None else spare.pop(index))
    if chosen.count(None) not in (0, len(spare)):
        typed = shlex.quote(f"functions=[{','.join(names)}]")
        raise FlipsafeError(
            "This mixture has your own functions as members, and a file may not choose code to import. "
            f"If you trust them, add {typed} (in Python, a list of the functions)."
        )
    found = [given[spare.pop(0) if index is None else index] for index in chosen]
    return [locate(function) if isinstance(function, str) else function for function in found]


def _index(name: str, offered: list[str]) -> int | None:
    """By the whole name, or else without the module if that is `__main__`, as a script's own is."""
    if name in offered:
        return offered.index(name)
    own = name.partition(":")[2]
    alike = (i for i, other in enumerate(offered) if other.partition(":")[2] == own and "__main__:" in name + other)
    return next(alike, None)


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _plain(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value))
    except (TypeError, ValueError):
        return NOT_STORED
