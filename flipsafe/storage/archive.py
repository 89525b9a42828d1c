"""Versioned safetensors files: arrays and a JSON header. Reading one runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from flipsafe.errors import FlipsafeError
from flipsafe.state import Arrays
from flipsafe.storage.files import write_bytes
from flipsafe.storage.migrations import policy, progress, state

VERSION = 2
UPGRADES = {"policy": [policy.upgrade], "training state": [progress.upgrade, state.upgrade]}
KEY = "flipsafe"


def write_archive(path: Path, kind: str, header: dict[str, Any], arrays: Arrays) -> None:
    text = json.dumps({"format": kind, "version": VERSION, **header})
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata={KEY: text}))


def read_archive(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    """The header and arrays in today's format, whichever release wrote them."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get(KEY, "{}"))
            if not header:
                raise FlipsafeError(f"{path} is a safetensors file, but not one that flipsafe wrote.")
            if header["format"] != kind:
                raise FlipsafeError(f"{path} holds a {header['format']}, not a {kind}.")
            if header["version"] > VERSION:
                raise FlipsafeError(
                    f"{path} has format version {header['version']}, newer than this flipsafe's "
                    f"{VERSION}. Upgrade flipsafe."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        for upgrade in UPGRADES[kind] if header["version"] < VERSION else ():
            header, arrays = upgrade(header, arrays)
        return header, arrays
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        with path.open("rb") as raw:
            start = raw.read(9)
        # After its 8-byte length, a safetensors header opens with a brace.
        if len(start) < 9 or start.endswith(b"{"):
            raise FlipsafeError(f"{path} is truncated or damaged ({error}).") from None
        raise FlipsafeError(f"{path} is not a flipsafe {kind}: it is no safetensors file.") from None
