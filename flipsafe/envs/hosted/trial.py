"""A throwaway copy of a user's environment, played with random actions."""

import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from flipsafe.envs.base import Step
from flipsafe.envs.hosted.env_group import EnvGroup, layers
from flipsafe.envs.hosted.generators import fingerprint, get_stream, is_unused
from flipsafe.envs.hosted.seeding import FullSeeding, Habits

HOLD, DECISIONS = 5, 20  # an episode holds each of at most this many actions for this many steps

Replay = list[np.ndarray]  # the first observation; then for each action, the observation and the outcome


class Trial:
    def __init__(self, factory: Callable[[], Any], horizon: int | None, habits: Habits, seed: int) -> None:
        self.seeding = FullSeeding(habits, get_stream)  # so that the generators can be seen as the copy left them
        self.group = EnvGroup(factory, [seed], horizon, self.seeding)
        self.env, self.close = self.group.envs[0], self.group.close
        self.space = deepcopy(self.group.actions)
        self.space.seed(0)
        self.actions = [self.random_action() for _ in range(DECISIONS)]
        self.costs: dict[str, bool] = {}  # whether each named cost has held only numbers
        self.seconds, self.steps, self.gives_clearance = 0.0, 0, False

    def random_action(self) -> bytes:
        return np.asarray(self.space.sample(), self.space.dtype).tobytes()

    def reset(self) -> np.ndarray:
        self.group.unplayed = [False]
        return self.group.reset([True])[0]

    def step(self, action: bytes, repeat: int = HOLD) -> Step:
        start = time.perf_counter()
        step = Step(*self.group.step(action, repeat))
        self.seconds, self.steps = self.seconds + time.perf_counter() - start, self.steps + int(step.steps[0])
        for name, cost in step.costs.items():
            self.costs[name] = self.costs.get(name, True) and bool(np.isfinite(cost).all())
        self.gives_clearance |= "clearance" in step.info
        return step

    def generators(self) -> dict[bytes, bool]:
        """Whether each of the copy's generators is unused, by its fingerprint. Then all of them are reseeded."""
        with self.seeding.turns() as turn:
            if turn:
                turn(0)
            found = {fingerprint(x): is_unused(x) for x in (*self.seeding.shared, *self.seeding.own(self.env))}
        self.seeding.reseed(0, self.env)
        return found

    def replay(self, seed: int) -> Replay:
        """An episode in which everything that the host can seed follows `seed`."""
        self.seeding.seeders[0].seed(seed)
        self.seeding.reseed(0, self.env)
        self.seeding.unused[0] = seed
        rows = [self.reset()]
        for action in self.actions:
            step = self.step(action)
            outcome = [step.reward, step.steps, step.cost[0], *(cost[0] for cost in step.costs.values())]
            rows += [step.final_obs[0], np.concatenate(outcome)]
            if step.terminated[0] or step.truncated[0]:
                break
        return rows

    def counters(self) -> list[Any]:
        """Its whole numbers and iterators, where a place in a table or a hand-made generator would be kept."""
        values = [value for layer in layers(self.env) for value in getattr(layer, "__dict__", {}).values()]
        return [
            object() if isinstance(x, Iterator) else x for x in values if isinstance(x, (int, np.integer, Iterator))
        ]


def difference(first: Replay, second: Replay) -> int | None:
    """The first row in which two replays differ by more than rounding."""
    for index, (a, b) in enumerate(zip(first, second, strict=False)):
        if a.tobytes() != b.tobytes() and not (a.shape == b.shape and np.allclose(a, b, equal_nan=True)):
            return index
    return None
