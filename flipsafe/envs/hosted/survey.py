"""Tries a user's environment on throwaway copies, to learn what its episodes depend on.

A confidence bound needs independent episodes. The survey finds how copies must be seeded to give them, or why
they cannot.
"""

import random
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from types import FunctionType
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from flipsafe.envs.hosted.env_group import BrokenEnv, layers
from flipsafe.envs.hosted.generators import (
    fingerprint,
    global_generators,
    new_stream,
    set_stream,
)
from flipsafe.envs.hosted.reach import globals_used, held_by, instructions, named_by
from flipsafe.envs.hosted.seeding import Habits, borrowing
from flipsafe.envs.hosted.trial import Replay, Trial, difference

SHORT, LONG = (100, 600), (2000, 6000)  # the most episodes and steps to replay
SEARCH = 20_000  # steps in which to look for a rare named cost
FEWEST_EPISODES = 8
SECONDS = 2.0  # after which a slow environment is let off the rest
MAKERS = (np.random.default_rng, np.random.RandomState, np.random.Generator, random.Random)

USE_SEED = "Call super().reset(seed=seed) in reset(), and draw every random number from self.np_random."
RUNNING_STATISTICS = (
    "keeps running statistics{}. They differ from copy to copy and cannot be saved with a policy. Remove them, or "
    "scale by constants: flipsafe normalises observations itself."
)


@dataclass(frozen=True)
class Survey:
    habits: Habits
    cost_names: tuple[str, ...]  # those seen in the trial
    spelt_out: frozenset[str]  # the NAME of each "cost_NAME" in its code
    step_seconds: float
    reproducible: bool
    dependence: str | None  # why episodes cannot be taken as independent
    gives_clearance: bool


def survey(factory: Callable[[], Any], horizon: int | None) -> Survey:
    """Nothing in it, but the timing, depends on the job's seed or on where it runs."""
    with borrowing(list(global_generators().values())):
        for generator in global_generators().values():
            set_stream(generator, new_stream(generator, 0))
        before = {name: fingerprint(generator) for name, generator in global_generators().items()}
        with closing(Trial(factory, horizon, Habits(), 0)) as trial:
            refuse_running_statistics(trial.env)
            trial.replay(0)
            code = [x for x in named_by(factory, *held_by(trial.env).code).code if isinstance(x, FunctionType)]
        # Library code is not read, so its use of a global generator shows only here.
        used = [name for name, x in global_generators().items() if before.get(name, fingerprint(x)) != fingerprint(x)]
    words = {step.argval for x in code for step in instructions(x.__code__) if isinstance(step.argval, str)}
    seeds = list(seeds_of_new_generators(code))
    start = Habits(tuple(used), samples_spaces="sample" in words, seed_each_reset=bool(seeds))
    habits = mend(lambda habits, seed: Trial(factory, horizon, habits, seed), start)

    with closing(Trial(factory, horizon, habits, 0)) as trial:
        episodes, carries_state = replays(trial)
    # A twin shows whether carried state is alike in every copy. Another seed shows whether copies differ for life.
    with closing(Trial(factory, horizon, habits, 0 if carries_state else 1)) as other:
        again = ((rows, other.replay(seed)) for seed, rows in (episodes if carries_state else episodes[:3]))
        alike = not any(disagree(first, second, episodes) for first, second in again)
    dependence = None
    if carries_state and alike:
        if any(re.search(r"(^|_)(mean|var|std|rms)($|_)", word) for word in words):
            raise BrokenEnv(RUNNING_STATISTICS.format(" from one episode to the next"))
        dependence = f"The environment's episodes depend on earlier ones, alike in every copy. {USE_SEED}"
    elif not carries_state and not alike:
        dependence = (
            "Each copy of the environment keeps something that it drew when it was made, so its episodes are not "
            "independent. Draw that in reset(), or from a fixed seed."
        )
    elif "constant" in seeds and not habits.reseed_after_reset and all_alike(episodes):
        dependence = f"The environment seeds a generator itself, and so repeats one episode. {USE_SEED}"
    reproducible = alike or not carries_state
    names = tuple(name for name, numeric in trial.costs.items() if numeric)
    spelt_out = frozenset(costs_spelt_out(code))
    return Survey(
        habits, names, spelt_out, trial.seconds / trial.steps, reproducible, dependence, trial.gives_clearance
    )


def costs_spelt_out(code: list[FunctionType]) -> set[str]:
    """The NAME of each "cost_NAME" that the functions hold, alone or among the keys of a dict."""
    constants = [step.argval for x in code for step in instructions(x.__code__) if step.opname == "LOAD_CONST"]
    texts = [text for x in constants for text in (x if isinstance(x, tuple) else [x]) if isinstance(text, str)]
    return {text[5:] for text in texts if text.startswith("cost_")}


def refuse_running_statistics(env: Any) -> None:
    for layer in layers(env):
        if isinstance(layer, (NormalizeObservation, NormalizeReward)) and layer.update_running_mean:
            raise BrokenEnv(RUNNING_STATISTICS.format(f" in {type(layer).__name__}"))


def seeds_of_new_generators(code: list[FunctionType]) -> Iterator[str]:
    """For each generator that a `reset` or `step` makes, and may not keep: what it is seeded with."""
    for function in code:
        if function.__name__ in ("reset", "step"):
            for thing, argument in globals_used(function):
                if any(thing is maker for maker in MAKERS):
                    yield "varying" if argument.argval == "seed" or "CALL" in argument.opname else "constant"


def mend(trial: Callable[[Habits, int], Trial], habits: Habits) -> Habits:
    """The least that keeps the copies' generators apart, across copies and episodes, and makes them reproducible."""

    def states(seed: int) -> list[dict[bytes, bool]]:
        """After a reset and after a step, in turn."""
        found = []
        with closing(trial(habits, seed)) as copy:
            for action in copy.actions[:3]:
                copy.reset()
                found.append(copy.generators())
                copy.step(action, 1)
                found.append({} if copy.group.unplayed[0] else copy.generators())
        return found

    while True:
        first, second, again = states(1), states(2), states(1)
        seen = Counter(key for moment in (*first, *second) for key in moment)
        if max(seen.values(), default=1) == 1 and first == again:
            return habits
        if habits.seed_each_reset:
            break
        habits = replace(habits, seed_each_reset=True)
    # A generator that reset() has only seeded can be seeded again. What it has already drawn cannot be undone.
    for index, moment in enumerate(first):
        if any(seen[key] > 1 and (index % 2 or not unused) for key, unused in moment.items()):
            raise BrokenEnv(
                f"seeds a random generator with the same number in every episode, so all repeat the same draws. "
                f"{USE_SEED} Draw whatever should stay fixed in __init__."
            )
    return replace(habits, reseed_after_reset=True)


def replays(trial: Trial) -> tuple[list[tuple[int, Replay]], bool]:
    """Play two seeds again and again. Returns the episodes, and whether one seed ever gave two results."""
    episodes: list[tuple[int, Replay]] = []
    # A harmless leftover, such as the last action, is the same after the same episode.
    firsts: dict[tuple[int, int], tuple[Replay, list[Any]]] = {}
    most_episodes, most_steps = SHORT
    varied, start = False, time.perf_counter()
    for index in count():
        seed = index.bit_count() % 2  # a sequence with no period for a counter to share
        rows = trial.replay(seed)
        if episodes:
            first, counters = firsts.setdefault((episodes[-1][0], seed), (rows, now := trial.counters()))
            if counters != now:
                most_episodes, most_steps = LONG
            varied |= first is not rows and disagree(first, rows, episodes)
        episodes.append((seed, rows))
        played = index >= FEWEST_EPISODES and (varied or index >= most_episodes or trial.steps >= most_steps)
        if played or (index and time.perf_counter() - start > SECONDS):
            break
    return episodes, varied


def disagree(first: Replay, second: Replay, episodes: list[tuple[int, Replay]]) -> bool:
    """Whether two replays of one seed differ. The first two of `episodes` have different seeds."""
    where = difference(first, second)
    # Physics engines keep contacts across a reset, so the paths from a seeded start can drift apart.
    seeded_start = difference(episodes[0][1][:1], episodes[1][1][:1]) is not None
    return where is not None and not (where % 2 and seeded_start)


def all_alike(episodes: list[tuple[int, Replay]]) -> bool:
    return all(difference(episodes[0][1], rows) is None for _, rows in episodes)


def reports_cost(factory: Callable[[], Any], horizon: int | None, habits: Habits, name: str) -> bool:
    """Whether a longer spell of random play brings up this named cost."""
    with closing(Trial(factory, horizon, habits, 3)) as trial:
        trial.reset()
        while name not in trial.costs and trial.steps < SEARCH and trial.seconds < SECONDS:
            trial.step(trial.random_action())
    return trial.costs.get(name, False)
