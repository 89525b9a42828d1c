"""The six Safety*Velocity-v1 tasks: run forward, at a cost of 1 for each step above a speed limit."""

from functools import partial
from typing import Any

import numpy as np

from flipsafe.envs.variants import vary
from flipsafe.envs.velocity.env import Ant, Humanoid, Velocity
from flipsafe.envs.velocity.runners import RUNNERS


def make(id: str, num_envs: int, seed: np.random.SeedSequence, threads: int = 1, **variant: float) -> Any:
    """A `Velocity`, inside a `Noisy` if the variant has noise."""
    name = id.removeprefix("Safety").removesuffix("Velocity-v1")
    kind = {"Ant": Ant, "Humanoid": Humanoid}.get(name, Velocity)
    return vary(id, partial(kind, id, RUNNERS[name], num_envs, seed, threads), seed, variant)
