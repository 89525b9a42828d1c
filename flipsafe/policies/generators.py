"""Makes the random draws of a user's function follow from flipsafe's seed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from flipsafe.envs.hosted.generators import global_generators, new_stream, set_stream
from flipsafe.envs.hosted.reach import named_by
from flipsafe.envs.hosted.seeding import borrowing


class Generators:
    """The global generators, and those that a function holds or names."""

    def __init__(self, function: Any) -> None:
        reach = named_by(function)
        self.own = [*reach.generators, *(space.np_random for space in reach.spaces)]
        self.twisters: dict[int, np.random.MT19937] = {}

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """They are put back afterwards. One thread is inside at a time."""
        generators = list({id(x): x for x in (*self.own, *global_generators().values())}.values())
        with borrowing(generators):
            for index, generator in enumerate(generators):
                own_seed = (seed + index) % 2**32
                if isinstance(generator, np.random.RandomState):
                    # Reseeding a Mersenne Twister is twenty times quicker than making one.
                    if index not in self.twisters:
                        self.twisters[index] = np.random.MT19937(0)
                    set_stream(generator, self.twisters[index])
                    generator.seed(own_seed)
                else:
                    set_stream(generator, new_stream(generator, own_seed))
            yield
