"""Digests of the user's code and of the values that it uses, found by following references from an object.

They are taken of what is loaded, not of files: a file may have been edited since its import, and a notebook has none.
Comments, layout, and code that nothing refers to do not count, so a script may change its `steps` and go on.
"""

import copyreg
import dis
import hashlib
import os
import random
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial, partialmethod
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium import Space

DEEPEST = 60  # references in a row; Python's stack has room for no more
LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}
# Their state differs from one process to the next, and says nothing about the task.
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
RESOURCES = ("logging", "threading", "multiprocessing", "queue", "os", "_io", "tempfile", "datetime")
# Python and its libraries put these into a class by themselves.
BOOKKEEPING = {"_abc_impl", "_is_protocol"}


def fingerprints(roots: Mapping[str, Any]) -> dict[str, str]:
    """A digest for each root, and for each function, class and global value of the user's that they lead to."""
    walk = _Walk()
    for name, root in roots.items():
        walk.parts[name] = walk.digest(root)
    while walk.pending:
        value = walk.pending.pop()
        walk.parts[f"{_module_of(value)}.{value.__qualname__}"] = walk.body(value)
    return dict(sorted(walk.parts.items()))


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own, rather than Python's, an installed package's or flipsafe's."""
    top = _top(module)
    if top == "flipsafe" or (top in sys.stdlib_module_names and top not in sys.modules):
        return False
    if top == "__main__":
        return True
    try:
        spec = find_spec(top) if top else None
    except ValueError:
        spec = None
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return not place or (
        place not in ("built-in", "frozen") and not os.path.realpath(place).startswith(library_folders())
    )


@cache
def library_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


class _Walk:
    def __init__(self) -> None:
        self.parts: dict[str, str] = {}
        self.pending: list[FunctionType | type] = []
        self.seen: dict[int, tuple[Any, str]] = {}  # holds each object, so that its id is not reused
        self.homes = [str(Path.cwd())]  # paths under these count as relative, since a project may move
        self.depth = 0

    def digest(self, value: Any) -> str:
        if isinstance(value, str | PurePath):
            home = next((h for h in reversed(self.homes) if h != os.sep and f"{value}/".startswith(f"{h}/")), "")
            return _hash(repr(str(value).removeprefix(home)))
        if value is None or isinstance(value, int | float | complex | bytes | range):
            return _hash(repr(value))
        if id(value) not in self.seen and self.depth < DEEPEST:
            self.seen[id(value)] = value, "cycle"
            self.depth += 1
            self.seen[id(value)] = value, _hash(*self._pieces(value))
            self.depth -= 1
        return self.seen.get(id(value), (None, "deep"))[1]

    def _pieces(self, value: Any) -> list[str]:
        match value:
            case list() | tuple():
                return [self.digest(item) for item in value]
            case set() | frozenset():
                return sorted(self.digest(item) for item in value)
            case dict():
                return sorted(self.digest(key) + self.digest(item) for key, item in value.items())
            case np.ndarray() | np.generic() if value.dtype != object:
                return [str(value.dtype), str(value.shape), hashlib.sha256(value.tobytes()).hexdigest()]
            case Space():  # without the generator that `sample` leaves in it
                return [repr(value), self.digest([getattr(value, key, None) for key in ("low", "high", "spaces")])]
            case partial() | partialmethod():
                return [self.digest([value.func, value.args, value.keywords])]
            case MethodType():
                return [self.digest([value.__func__, value.__self__])]
            case property():
                return [self.digest([value.fget, value.fset])]
            case cached_property():
                return [self.digest(value.func)]
            case FunctionType() | type():
                return [self._definition(value)]
            case ModuleType() if is_users(value.__name__):
                public = sorted(key for key in vars(value) if key[:2] != "__")
                # Which submodules a package holds depends on what else has been imported.
                names = [key for key in public if not _is_submodule(value, key)]
                return [self._global(value.__name__, key, vars(value)[key]) for key in names]
            case ModuleType():
                return [_top(value.__name__)]
        return self._instance(value)

    def _instance(self, value: Any) -> list[str]:
        kind = type(value)
        if isinstance(value, GENERATORS) or _top(kind.__module__) in RESOURCES:
            return [kind.__name__]
        with suppress(Exception):  # anything may be found here, and locks or files have no state to give
            if inner := getattr(value, "__wrapped__", None):  # static methods, caches, numba's functions
                return [self.digest(inner)]
            if kind.__module__.startswith("torch") and hasattr(value, "detach"):
                return [self.digest(value.detach().cpu().double().numpy())]
            reducer = copyreg.dispatch_table.get(kind)
            state = reducer(value) if reducer else value.__reduce_ex__(4)
            pieces = [list(x) if isinstance(x, Iterator) else x for x in state] if isinstance(state, tuple) else state
            return [self.digest(kind), self.digest(pieces)]
        return [self.digest(kind), self.digest(getattr(value, "__dict__", None))]

    def _definition(self, value: FunctionType | type) -> str:
        """The user's top-level definitions are parts of their own, so that a change can be named."""
        module, name = _module_of(value), value.__qualname__
        if not is_users(module):
            return _hash(_top(module), name, self.digest(_cells(value)))
        if getattr(sys.modules.get(module), name, None) is not value:
            return self.body(value)
        self.pending.append(value)
        return f"{module}.{name}"

    def body(self, value: FunctionType | type) -> str:
        file = getattr(sys.modules.get(_module_of(value)), "__file__", None)
        self.homes.append(str(Path(file).absolute().parent) if file else self.homes[-1])
        digest = self._function(value) if isinstance(value, FunctionType) else self._class(value)
        self.homes.pop()
        return digest

    def _class(self, kind: type) -> str:
        members = {
            key: member
            for key, member in vars(kind).items()
            if key not in BOOKKEEPING
            and (key[:2] != "__" or isinstance(member, FunctionType | classmethod | staticmethod))
        }
        return _hash(self.digest(kind.__bases__), self.digest(members))

    def _function(self, function: FunctionType) -> str:
        cells = dict(zip(function.__code__.co_freevars, _cells(function), strict=True))
        used = self._code(function.__code__, function, cells)
        return _hash(self.digest([function.__defaults__, function.__kwdefaults__]), *used)

    def _code(self, code: CodeType, function: FunctionType, cells: dict[str, Any]) -> Iterator[str]:
        space, module = function.__globals__, function.__globals__.get("__name__", "")
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
        yield str(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        for index, step in enumerate(steps):
            yield step.opname
            if isinstance(step.argval, CodeType):
                yield from self._code(step.argval, function, cells)
                continue
            yield self.digest(step.argval)
            if step.opname == "IMPORT_NAME":
                with suppress(Exception):  # it may be optional, or never reached
                    name = resolve_name("." * steps[index - 2].argval + step.argval, space.get("__package__"))
                    if is_users(name):
                        wanted = steps[index - 1].argval
                        found = __import__(name, fromlist=wanted or ["__name__"])
                        yield self.digest([getattr(found, key) for key in wanted] if wanted else found)
            elif step.opname in LOADS and step.argval in (scope := cells if "DEREF" in step.opname else space):
                # `args.size` uses one attribute, so the others may change.
                name, value = step.argval, scope[step.argval]
                for following in steps[index + 1 :]:
                    if following.opname not in ("LOAD_ATTR", "LOAD_METHOD") or isinstance(value, np.ndarray):
                        break
                    try:
                        name, value = f"{name}.{following.argval}", _attribute(value, following.argval)
                    except Exception:
                        break
                yield self.digest(value) if scope is cells else self._global(module, name, value)

    def _global(self, module: str, name: str, value: Any) -> str:
        digest = self.digest(value)
        if callable(value) or isinstance(value, ModuleType):
            return digest
        self.parts[f"{module}.{name}"] = digest
        return f"{module}.{name}"


def _module_of(value: FunctionType | type) -> str:
    # Not a function's `__module__`, which a decorator copies from the function that it wraps.
    return value.__globals__.get("__name__", "") if isinstance(value, FunctionType) else value.__module__


def _is_submodule(package: ModuleType, name: str) -> bool:
    return sys.modules.get(f"{package.__name__}.{name}") is vars(package)[name] is not None


def _top(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _attribute(owner: Any, name: str) -> Any:
    """Raises where the attribute says less than its owner does: a method, or something of a library's module."""
    if isinstance(owner, ModuleType) and not is_users(owner.__name__):
        raise LookupError(name)
    value = getattr(owner, name)
    if callable(value) and not isinstance(owner, ModuleType):
        raise LookupError(name)
    return value


def _cells(function: Any) -> list[Any]:
    contents = []
    for cell in getattr(function, "__closure__", None) or ():
        try:
            contents.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            contents.append(None)
    return contents


def _hash(*pieces: str) -> str:
    return hashlib.sha256("\0".join(pieces).encode(errors="backslashreplace")).hexdigest()[:16]
