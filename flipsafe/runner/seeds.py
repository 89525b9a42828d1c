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


def stream(seed: int, use: Stream, *key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(use, *key))
