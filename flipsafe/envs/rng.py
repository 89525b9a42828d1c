"""A random generator's state as an array, for `VecEnv.state`."""

import numpy as np


def generator(seed: np.random.SeedSequence) -> np.random.Generator:
    # SFC64 keeps its state in an array already.
    return np.random.Generator(np.random.SFC64(seed))


def save(rng: np.random.Generator) -> np.ndarray:
    state = rng.bit_generator.state
    spare = np.array([state["has_uint32"], state["uinteger"]], np.uint64)
    return np.concatenate([state["state"]["state"], spare])


def load(rng: np.random.Generator, words: np.ndarray) -> None:
    state = {"state": {"state": words[:4]}, "has_uint32": int(words[4]), "uinteger": int(words[5])}
    rng.bit_generator.state = {**rng.bit_generator.state, **state}
