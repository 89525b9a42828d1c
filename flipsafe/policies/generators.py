"""Makes code that draws from the global random generators repeatable."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

_LOCK = threading.RLock()


@contextmanager
def global_generators_seeded(seed: int) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's, and puts them back afterwards. One thread is inside at a time."""
    with _LOCK, ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        random.seed(seed)
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield
