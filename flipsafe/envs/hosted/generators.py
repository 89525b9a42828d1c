"""One way to read, swap and seed the random generators of NumPy, Python and torch."""

import pickle
import random
import sys
from typing import Any

import numpy as np

UNUSED = 624  # a Mersenne Twister's position until its first draw


def is_generator(thing: Any) -> bool:
    torch = getattr(sys.modules.get("torch"), "Generator", ())
    kind = type(thing)
    return issubclass(kind, (np.random.Generator, np.random.RandomState, random.Random, torch)) and not issubclass(
        kind, random.SystemRandom
    )


def global_generators() -> dict[str, Any]:
    """Those behind the functions of `numpy.random`, `random` and, if it is loaded, `torch`."""
    found = {"numpy": np.random.random.__self__, "random": random.random.__self__}  # type: ignore[attr-defined]
    return found | ({"torch": sys.modules["torch"].default_generator} if "torch" in sys.modules else {})


def get_stream(generator: Any) -> Any:
    """What `set_stream` takes to go on from here."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator
    if isinstance(generator, np.random.RandomState):
        return generator._bit_generator
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def pause_stream(generator: Any) -> Any:
    """As `get_stream`, where any continuation will do. Seeding Python's generator is quicker than copying it."""
    return generator.getrandbits(128) if isinstance(generator, random.Random) else get_stream(generator)


def set_stream(generator: Any, stream: Any) -> None:
    if isinstance(stream, np.random.BitGenerator):
        generator.__init__(stream)  # a hundred times quicker than copying a Mersenne Twister's state
    elif isinstance(stream, int):
        generator.seed(stream)
    elif isinstance(generator, random.Random):
        generator.setstate(stream)
    else:
        generator.set_state(stream)


def new_stream(generator: Any, seed: int) -> Any:
    if isinstance(generator, (np.random.Generator, np.random.RandomState)):
        return type(get_stream(generator))(seed)
    if isinstance(generator, random.Random):
        return random.Random(seed).getstate()
    return sys.modules["torch"].Generator(generator.device).manual_seed(seed).get_state()


def fingerprint(generator: Any) -> bytes:
    """Equal for two generators that would go on to draw the same numbers."""
    stream = get_stream(generator)
    if isinstance(stream, np.random.BitGenerator):
        return pickle.dumps(stream.state)
    return pickle.dumps(stream) if isinstance(generator, random.Random) else stream.numpy().tobytes()


def is_unused(generator: Any) -> bool:
    """Whether nothing has been drawn since it was seeded."""
    stream = get_stream(generator)
    if isinstance(generator, random.Random):
        return stream[1][-1] == UNUSED
    if not isinstance(stream, np.random.BitGenerator):
        return stream.equal(new_stream(generator, generator.initial_seed()))
    if stream.seed_seq is None:  # seeded in the old way, as by numpy.random.seed
        return stream.state["state"]["pos"] == UNUSED
    return pickle.dumps(type(stream)(stream.seed_seq).state) == pickle.dumps(stream.state)  # type: ignore[arg-type]
