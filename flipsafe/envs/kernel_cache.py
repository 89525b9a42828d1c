"""Keeps compiled kernels on disk, in the folder that numba chooses, so that none is ever stale or mixed up.

numba's own cache checks only a kernel's file, not its callees or constants, and numbers its entries in an
index that two processes can write at once. Here each build has its own file, which says what it was made from.
"""

import hashlib
import json
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numba.extending import is_jitted


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


def _closure(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _parts(function: Any) -> list[Any]:
    """The names that tell a kernel from others that the same code has made."""
    inner = [_parts(part.py_func) for part in _closure(function) if is_jitted(part)]
    return [function.__module__, function.__name__, *inner]


def _ingredients(value: Any, names: list[str], seen: set[int]) -> Iterator[object]:
    """All that numba reads to compile `value`: its code, its constants, and the same of whatever it calls."""
    if is_jitted(value):
        function = value.py_func
        yield function.__module__, function.__name__
        if id(value) not in seen:
            seen.add(id(value))
            yield json.dumps(value.targetoptions, sort_keys=True, default=sorted), function.__defaults__
            names = _names(function.__code__)
            used = [function.__globals__[name] for name in names if name in function.__globals__]
            for part in (function.__code__, *used, *_closure(function)):
                yield from _ingredients(part, names, seen)
    elif hasattr(value, "__wrapped__"):  # an intrinsic
        yield from _ingredients(value.__wrapped__.__code__, names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_freevars
        for constant in value.co_consts:
            yield from _ingredients(constant, names, seen)
    elif isinstance(value, ModuleType):
        for name in names:
            attribute: Any = vars(value).get(name)
            if is_jitted(attribute) or isinstance(attribute, int | float | tuple | np.ndarray):
                yield from _ingredients(attribute, names, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    else:
        yield value


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


class KernelCache(FunctionCache):
    """Raises RuntimeError if no folder is writable."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel.py_func)
        self.kernel = kernel

    def path(self, signature: object, codegen: Any) -> Path:
        function = self.kernel.py_func
        build = (_parts(function), str(signature), codegen.magic_tuple(), sys.version, numba.__version__)
        return Path(self.cache_path) / f"{function.__name__}-{_digest(repr(build).encode()).hex()[:20]}.nbc"

    def seal(self, payload: bytes) -> bytes:
        """Changes if the sources do, or if the file is damaged."""
        return _digest(repr(list(_ingredients(self.kernel, [], set()))).encode() + payload)

    def load_overload(self, sig: object, target_context: Any) -> Any:
        target_context.refresh()
        try:
            stored = self.path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        seal, payload = stored[:32], stored[32:]
        return self._impl.rebuild(target_context, pickle.loads(payload)) if seal == self.seal(payload) else None

    def save_overload(self, sig: object, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        path, payload = self.path(sig, data.codegen), dumps(self._impl.reduce(data))
        draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        with suppress(OSError):  # a full disk only means compiling again
            try:
                draft.write_bytes(self.seal(payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
