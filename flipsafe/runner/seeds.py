"""Separate random streams, so that no two uses of a seed ever share an episode."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    TRAINING = 0
    CALIBRATION = 1
    FINAL = 2  # the evaluation that ends a training
    EVALUATION = 3
    LEVELS = 4
    SELECTION = 5
    WEIGHING = 6
    VALIDATION = 7
    TRIAL = 8  # a few episodes that show how long they are
    PERIODIC = 9  # the evaluations during a training


def stream(seed: int, use: Stream, *key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(use, *key))


def child(seed: np.random.SeedSequence, index: int) -> np.random.SeedSequence:
    """What `seed.spawn` gives at `index`, whatever was spawned before."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, index))
