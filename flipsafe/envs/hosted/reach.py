"""Finds the random generators that an environment can reach: those it holds, and those its code names."""

import dis
import gc
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np
from gymnasium import Env, Space
from gymnasium.envs.registration import EnvSpec

from flipsafe.envs.hosted.generators import global_generators, is_generator

# The code of installed packages is vast, so only that of one which defines an environment or a wrapper is read.
INSTALLED = re.compile(r"/(site|dist)-packages/")
NEVER_READ = {"flipsafe", "gymnasium", *sys.stdlib_module_names} - {"__main__"}
LEAVES = (str, bytes, int, float, type(None), np.generic, np.ndarray, ModuleType, CodeType, FrameType, EnvSpec)
MOST_OBJECTS = 10_000  # in one search, which takes the nearest first
MOST_ITEMS = 1000  # of one container: a longer one holds data


@dataclass
class Reach:
    """In an order that is the same in every process."""

    generators: list[Any] = field(default_factory=list)
    spaces: list[Space] = field(default_factory=list)  # each makes a generator when it is first sampled
    code: list[Any] = field(default_factory=list)  # classes and functions


def held_by(*roots: Any) -> Reach:
    """What the objects hold, however deep, short of looking into code."""
    return _search(roots, read_code=False)


def named_by(*roots: Any) -> Reach:
    """The same, and also what classes hold and what functions take from their modules."""
    return _search(roots, read_code=True)


def _search(roots: Iterable[Any], read_code: bool) -> Reach:
    reach, queue = Reach(), deque(roots)
    seen: dict[int, Any] = {}
    homes = {"__main__"}
    while queue and len(seen) < MOST_OBJECTS:
        thing = queue.popleft()
        kind = type(thing)  # isinstance would run the code of proxies
        if issubclass(kind, LEAVES) or id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if is_generator(thing):
            reach.generators.append(thing)
        elif issubclass(kind, Space):
            reach.spaces.append(thing)
            queue.extend(part for name, part in vars(thing).items() if name != "_np_random")
        elif issubclass(kind, (type, FunctionType)):
            queue.extend(getattr(thing, "__closure__", None) or () if kind is FunctionType else ())
            package = str(thing.__module__).partition(".")[0]
            if kind is not FunctionType and Env in thing.__mro__:
                homes.add(package)
            file = str(getattr(sys.modules.get(package), "__file__", ""))
            if package not in NEVER_READ and (package in homes or not INSTALLED.search(file)):
                reach.code.append(thing)
                queue.extend(_used_by(thing) if read_code else ())
        elif issubclass(kind, dict):
            queue.extend(dict.values(thing) if dict.__len__(thing) <= MOST_ITEMS else ())
        elif len(parts := gc.get_referents(thing)) <= MOST_ITEMS:
            queue.extend(parts)
    return reach


def _used_by(code: Any) -> Iterator[Any]:
    if isinstance(code, type):
        yield from (*vars(code).values(), *code.__bases__)
        return
    yield from (code.__defaults__, code.__kwdefaults__)
    for thing, _ in globals_used(code):
        yield thing
        if type(thing) is ModuleType:  # as in `self.rng = random`
            yield global_generators().get(thing.__name__.removesuffix(".random"))
        # Unlike NumPy's and Python's, torch's functions hold no reference to their generator.
        if callable(thing) and str(getattr(thing, "__module__", "")).startswith("torch"):
            yield global_generators().get("torch")
    for module in imports(code.__code__):
        yield global_generators().get(module)


def globals_used(function: FunctionType) -> Iterator[tuple[Any, dis.Instruction]]:
    """What each name such as `np.random.normal` in a function stands for, and the instruction that follows it."""
    for (first, *rest), following in _dotted_names(function.__code__):
        thing = function.__globals__.get(first)
        for name in rest:
            if type(thing) is ModuleType:
                thing = vars(thing).get(name) if name != "random" else getattr(thing, name, None)  # NumPy's is lazy
        yield thing, following


def imports(code: CodeType) -> list[str]:
    """The packages that a function imports as it runs."""
    return [step.argval.partition(".")[0] for step in instructions(code) if step.opname == "IMPORT_NAME"]


@lru_cache(4096)
def instructions(code: CodeType) -> list[dis.Instruction]:
    """With those of the functions and comprehensions inside it."""
    inner = [step for part in code.co_consts if isinstance(part, CodeType) for step in instructions(part)]
    return [step for step in dis.get_instructions(code) if step.opname not in ("PUSH_NULL", "EXTENDED_ARG")] + inner


@lru_cache(4096)
def _dotted_names(code: CodeType) -> list[tuple[list[str], dis.Instruction]]:
    found: list[tuple[list[str], dis.Instruction]] = []
    names: list[str] = []
    for step in instructions(code):
        if names and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names.append(step.argval)
            continue
        if names:
            found.append((names, step))
        names = [step.argval] if step.opname == "LOAD_GLOBAL" else []
    return found
