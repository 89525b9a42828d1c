"""Gives every copy of a user's environment random streams of its own, whichever generators it draws from."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from flipsafe.envs.hosted.env_group import Seeding, layers
from flipsafe.envs.hosted.generators import get_stream, global_generators, new_stream, pause_stream, set_stream
from flipsafe.envs.hosted.reach import held_by, named_by

LENDING = threading.RLock()  # shared generators belong to the whole process


@dataclass(frozen=True)
class Habits:
    """How an environment treats randomness, as far as the host must make up for it."""

    global_generators: tuple[str, ...] = ()  # those that it uses
    samples_spaces: bool = False
    seed_each_reset: bool = False  # without a seed, its reset starts a generator from a constant or from nothing
    reseed_after_reset: bool = False  # it does so even with one


@contextmanager
def borrowing(generators: list[Any]) -> Iterator[None]:
    """Leave the generators as they were found."""
    with LENDING:
        streams = [get_stream(generator) for generator in generators]
        # A RandomState draws normals in pairs, and keeps the spare one outside its stream.
        states = [(x, x.get_state(legacy=False)) for x in generators if isinstance(x, np.random.RandomState)]
        try:
            yield
        finally:
            _set_streams(generators, streams)
            for generator, state in states:
                if state["has_gauss"]:
                    generator.set_state(state)


class FullSeeding(Seeding):
    """A generator that one copy holds is reseeded. One that copies share is switched to each copy's stream in turn."""

    def __init__(self, habits: Habits, pause: Callable[[Any], Any] = pause_stream) -> None:
        self.habits, self.pause = habits, pause

    def make(self, factory: Callable[[], Any], seeds: list[int]) -> list[Any]:
        self.unused = dict(enumerate(seeds))
        self.seeders = [random.Random(seed) for seed in seeds]
        self.current: int | None = None
        everyones = global_generators()
        outside = [everyones[name] for name in self.habits.global_generators if name in everyones]
        outside = _distinct([*outside, *named_by(factory).generators])
        envs = []
        for seeder in self.seeders:
            with borrowing(outside):
                _set_streams(outside, _new_streams(outside, seeder))
                envs.append(factory())
        inside = held_by(envs[0])
        named = named_by(factory, *inside.code)
        self.shared = _distinct([*outside, *named.generators, *self.of_spaces(named.spaces)])
        self.streams: list[list[Any]] = [[] for _ in envs]
        for i, env in enumerate(envs):
            for layer in layers(env):
                if isinstance(layer, gymnasium.Env) and not isinstance(layer, gymnasium.Wrapper):
                    layer.np_random  # noqa: B018 - made on first use, and then from no seed
            self.reseed(i, env)  # only now, since a constructor may have seeded them itself
        return envs

    def of_spaces(self, spaces: list[gymnasium.Space]) -> list[Any]:
        return [space.np_random for space in spaces] if self.habits.samples_spaces else []

    def own(self, env: Any) -> list[Any]:
        reach = held_by(env)
        return _distinct([*self.shared, *reach.generators, *self.of_spaces(reach.spaces)])[len(self.shared) :]

    def reseed(self, i: int, env: Any) -> None:
        own = self.own(env)
        _set_streams(own, _new_streams(own, self.seeders[i]))
        self.streams[i] = _new_streams(self.shared, self.seeders[i])
        if self.current == i:
            _set_streams(self.shared, self.streams[i])

    def reset(self, i: int, env: Any, **options: Any) -> Any:
        if self.habits.seed_each_reset:
            self.unused.setdefault(i, self.seeders[i].getrandbits(32))
        result = super().reset(i, env, **options)
        if self.habits.reseed_after_reset:
            self.reseed(i, env)
        return result

    def turns(self) -> AbstractContextManager[Callable[[int], None] | None]:
        return self.lend() if self.shared else nullcontext()

    @contextmanager
    def lend(self) -> Iterator[Callable[[int], None]]:
        with borrowing(self.shared):
            try:
                yield self.switch
            finally:
                self.switch(None)

    def switch(self, i: int | None) -> None:
        if self.current is not None:
            self.streams[self.current] = list(map(self.pause, self.shared))
        if i is not None:
            _set_streams(self.shared, self.streams[i])
        self.current = i


def _new_streams(generators: list[Any], seeder: random.Random) -> list[Any]:
    first = seeder.getrandbits(62)
    return [new_stream(generator, first + index) for index, generator in enumerate(generators)]


def _set_streams(generators: list[Any], streams: list[Any]) -> None:
    for generator, stream in zip(generators, streams, strict=True):
        set_stream(generator, stream)


def _distinct(things: list[Any]) -> list[Any]:
    return list({id(thing): thing for thing in things}.values())
