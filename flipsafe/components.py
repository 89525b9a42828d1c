"""How an algorithm, a model or a risk measure is named: `cpo` if it is built in, `my_module:MyClass` if it is yours."""

import sys
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from flipsafe.errors import FlipsafeError, unknown


@dataclass
class Component:
    """Settings that also hold their behaviour. A subclass is a dataclass, and its fields are keys of its group."""

    name: str = field(init=False, default="")

    def __init_subclass__(cls) -> None:
        """Only built-in classes have short names, so a user's subclass is never taken for its parent."""
        super().__init_subclass__()
        if not cls.__module__.startswith("flipsafe."):
            cls.name = f"{cls.__module__}:{cls.__qualname__}"
            cls.__annotations__.pop("name", None)  # so that @dataclass leaves it alone

    @property
    def capturable(self) -> bool:
        """Whether a CUDA graph may replay its tensor code, and skip its Python. A user's class must say so itself."""
        return type(self).__module__.startswith("flipsafe.")

    def check(self) -> None:
        """Refuse values that are out of range."""


def dotted(reference: str) -> str:
    """`nets/gated.py:Gated`, as a shell completes it, is `nets.gated:Gated`."""
    path, colon, name = reference.partition(":")
    if not colon:
        return reference
    if path.startswith(("/", "~", "..")):
        module = Path(path).stem
        raise FlipsafeError(
            f"Cannot load '{reference}' from outside the current folder. Put its folder on PYTHONPATH, and "
            f"name it {module}:{name}."
        )
    return f"{path.removeprefix('./').removesuffix('.py').replace('/', '.')}:{name}"


def locate(reference: str) -> Any:
    """The object that `my_module:name` stands for. Only what the user typed comes here, never what a file holds."""
    module, _, name = dotted(reference).partition(":")
    found = import_user_module(module, reference)
    for part in name.split("."):
        if not hasattr(found, part):
            choices = [choice for choice in dir(found) if not choice.startswith("_")]
            raise FlipsafeError(f"Cannot load '{reference}'. {unknown('name', part, choices, listed=0)}")
        found = getattr(found, part)
    return found


def import_user_module(module: str, reference: str) -> Any:
    # An installed command, unlike `python`, leaves the current folder off the path.
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    invalidate_caches()
    try:
        return import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            cause = f"there is no module '{module}', installed or in the current folder."
        else:
            cause = f"importing '{module}' raised {type(error).__name__}: {error}"
        raise FlipsafeError(f"Cannot load '{reference}': {cause}") from error
