"""Random numbers for a batch of environments, in a form that `VecEnv.state` can save."""

from collections.abc import Callable

import numpy as np


class Streams:
    """One stream for the whole batch. An environment that is given its own seed gets its own stream."""

    def __init__(self, seed: np.random.SeedSequence, name: str = "rng") -> None:
        self.common, self.name = _generator(seed), name
        self.own: dict[int, np.random.Generator] = {}

    def reseed(self, index: int, seed: np.random.SeedSequence) -> None:
        self.own[index] = _generator(seed)

    def uniform(self, ids: np.ndarray, low: float, high: float, width: int) -> np.ndarray:
        return self._draw(np.random.Generator.uniform, ids, low, high, width)

    def normal(self, ids: np.ndarray, scale: float, width: int) -> np.ndarray:
        return self._draw(np.random.Generator.normal, ids, 0, scale, width)

    def _draw(self, method: Callable[..., np.ndarray], ids: np.ndarray, a: float, b: float, width: int) -> np.ndarray:
        """A row for each of `ids`."""
        rows = method(self.common, a, b, (len(ids), width))
        for row, index in enumerate(ids.tolist() if self.own else ()):
            if index in self.own:
                rows[row] = method(self.own[index], a, b, width)
        return rows

    def state(self) -> dict[str, np.ndarray]:
        return {self.name: _save(self.common)} | {f"{self.name}_{i}": _save(rng) for i, rng in self.own.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.common, prefix = _load(state[self.name]), f"{self.name}_"
        self.own = {int(key.removeprefix(prefix)): _load(state[key]) for key in state if key.startswith(prefix)}


def _generator(seed: np.random.SeedSequence | int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(seed))  # SFC64 keeps its state in an array already


def _save(rng: np.random.Generator) -> np.ndarray:
    state = rng.bit_generator.state
    spare = np.array([state["has_uint32"], state["uinteger"]], np.uint64)
    return np.concatenate([state["state"]["state"], spare])


def _load(words: np.ndarray) -> np.random.Generator:
    rng = _generator(0)
    state = {"state": {"state": words[:4]}, "has_uint32": int(words[4]), "uinteger": int(words[5])}
    rng.bit_generator.state = {**rng.bit_generator.state, **state}
    return rng
