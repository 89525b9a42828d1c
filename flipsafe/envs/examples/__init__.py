"""Small tasks from the papers, in plain NumPy."""

import numpy as np

from flipsafe.envs import rng
from flipsafe.envs.base import Simulation


class Example(Simulation):
    """A task whose whole state is two numbers per environment."""

    def __init__(self, num_envs: int, seed: np.random.SeedSequence) -> None:
        super().__init__(num_envs)
        self.rng = rng.generator(seed)
        self.states = np.zeros((num_envs, 2))

    def state(self) -> dict[str, np.ndarray]:
        return {"states": self.states.copy(), "age": self.age.copy(), "rng": rng.save(self.rng)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.states[:] = state["states"]
        self.age[:] = state["age"]
        rng.load(self.rng, state["rng"])
