"""Small tasks from the papers, in plain NumPy."""

import numpy as np

from flipsafe.envs.base import Simulation
from flipsafe.envs.rng import Streams


class Example(Simulation):
    """A task whose whole state is two numbers per environment."""

    shift: tuple[float, float]  # the standard deviations with which `reset_to` moves them

    def __init__(self, num_envs: int, seed: np.random.SeedSequence) -> None:
        super().__init__(num_envs)
        self.rng = Streams(seed)
        self.states = np.zeros((num_envs, 2))

    def reseed(self, index: int, seed: np.random.SeedSequence) -> None:
        self.rng.reseed(index, seed)

    def state(self) -> dict[str, np.ndarray]:
        return {"states": self.states.copy(), "age": self.age.copy()} | self.rng.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.states[:] = state["states"]
        self.age[:] = state["age"]
        self.rng.restore(state)

    def snapshot(self, ids: np.ndarray) -> np.ndarray:
        return self.states[ids]

    def reset_to(self, ids: np.ndarray, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        self.states[ids], self.age[ids] = rows if rng is None else rng.normal(rows, self.shift), 0
        return self.observe(ids)

    def track_clearance(self) -> bool:
        self.tracking = True
        return True
