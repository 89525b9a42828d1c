"""The models and functions that a policy file names but does not hold. The user gives them again."""

import json
import shlex
from collections import Counter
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


class UserCode:
    """Each of `models` and `functions` is an object, a `my_module:name` that the user typed, or a list of those."""

    def __init__(self, models: Any = None, functions: Any = ()) -> None:
        self.models, self.functions = _listed(models), _listed(functions)
        self.asked: Counter[str] = Counter()

    def model(self, description: dict[str, Any]) -> ModelConfig:
        """The stored settings go with the stored weights, so they win over those of a given object."""
        name = description["name"]
        settings = {key: value for key, value in description.items() if key != "name" and value != NOT_STORED}
        if ":" not in name:
            model = MODELS[name](**settings)
            model.check()
            return model
        offered = [locate(model) if isinstance(model, str) and ":" in model else model for model in self.models]
        named = [(str(getattr(model, "name", "")), model) for model in offered]
        if not (found := _matches(name, named)):
            raise FlipsafeError(
                f"This policy's network is your own {name}, and a file may not choose code to import. If you trust "
                f"it, add {shlex.quote(f'model={name}')} (in Python, model={name.partition(':')[2]})."
            )
        given = found[0]
        if isinstance(given, type) and (missing := [key for key, x in description.items() if x == NOT_STORED]):
            raise FlipsafeError(f"The file could not hold {name}'s {missing}. Pass an instance that has them.")
        try:
            return given(**settings) if isinstance(given, type) else replace(given, **settings)
        except TypeError as error:
            raise FlipsafeError(f"{name} no longer takes the stored settings ({error}).") from None

    def function(self, name: str) -> Any:
        """The function that goes by this name. Several of one name are taken in order."""
        named = [(given, given) if isinstance(given, str) else (name_of(given), given) for given in self.functions]
        found = _matches(name, named)
        if not found and len(named) == 1 and not self.asked:
            found = self.functions  # the only one, under another name
        if self.asked[name] >= len(found):
            raise FlipsafeError(
                f"A member of this mixture is your function {name}, and a file may not choose code to import. If "
                f"you trust it, add {shlex.quote(f'functions=[{name}]')} (in Python, functions=[...]), with "
                "every function of the mixture in the list."
            )
        given = found[self.asked[name]]
        self.asked[name] += 1
        self.functions = [] if len(named) == 1 else self.functions  # it cannot stand for a second member too
        return locate(given) if isinstance(given, str) else given


def _matches(name: str, named: list[tuple[str, Any]]) -> list[Any]:
    """By the whole name, or else without the module: a script's own names are stored under `__main__`."""
    exact = [given for own, given in named if own == name]
    return exact or [given for own, given in named if own.partition(":")[2] == name.partition(":")[2]]


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _plain(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value))
    except (TypeError, ValueError):
        return NOT_STORED
