"""Gymnasium spaces as JSON, so that a saved policy knows what it takes and gives."""

from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError


def describe(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Box():
            # As text, because JSON has no infinity.
            low, high = (_compact([str(float(x)) for x in bound.ravel()]) for bound in (space.low, space.high))
            return {
                "type": "box",
                "shape": list(space.shape),
                "dtype": space.dtype.name,
                "low": low,
                "high": high,
            }
        case spaces.Discrete():
            return {"type": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"type": "multi_discrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"type": "multi_binary", "shape": list(space.shape)}
        case spaces.Tuple():
            return {"type": "tuple", "items": [describe(part) for part in space]}
        case spaces.Dict():
            return {"type": "dict", "items": [[key, describe(part)] for key, part in space.items()]}
    raise FlipsafeError(f"The space {space} is not supported. Use Box, Discrete, MultiDiscrete or MultiBinary.")


def rebuild(description: dict[str, Any]) -> Any:
    match description:
        case {"type": "box", "shape": shape, "dtype": dtype}:
            low, high = (np.resize(np.array(description[end], float), shape) for end in ("low", "high"))
            if np.dtype(dtype).kind != "f":
                # The largest 64-bit integer has no float of its own.
                low, high = (bound.clip(-(2.0**62), 2.0**62) for bound in (low, high))
            return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=np.dtype(dtype).type)
        case {"type": "discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"type": "multi_discrete", "n": n, "start": start}:
            return spaces.MultiDiscrete(n, start=start)
        case {"type": "multi_binary", "shape": shape}:
            return spaces.MultiBinary(shape)
        case {"type": "tuple", "items": items}:
            return spaces.Tuple([rebuild(part) for part in items])
        case {"type": "dict", "items": items}:
            return spaces.Dict([(key, rebuild(part)) for key, part in items])
    raise ValueError("unknown kind of space")


def layout(space: spaces.Space) -> Any:
    """What two observation spaces must share for one policy to serve both: all but bounds and precision."""
    if isinstance(space, spaces.Dict):
        return [(key, layout(part)) for key, part in space.items()]
    return spaces.flatdim(space)


def same_actions(a: spaces.Space, b: spaces.Space) -> bool:
    """Boxes may differ in precision, but not in their bounds or in whether they hold whole numbers."""
    if not (isinstance(a, spaces.Box) and isinstance(b, spaces.Box)):
        return describe(a) == describe(b)  # which, unlike ==, overlooks the type of integer
    # A file holds integer bounds up to 2^62, and "unbounded" is also written as the largest float.
    own, theirs = (np.array([box.low, box.high], float).clip(-(2.0**62), 2.0**62) for box in (a, b))
    alike = a.shape == b.shape and (a.dtype.kind == "f") == (b.dtype.kind == "f")
    return alike and np.allclose(own, theirs, rtol=2e-7, atol=0)


def _compact(values: list[str]) -> list[str]:
    return values[:1] if len(set(values)) == 1 else values
