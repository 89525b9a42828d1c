"""Plays whole episodes: a fixed number of them, or as many as decide a verdict."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from flipsafe.envs import catalog
from flipsafe.envs.base import Step, VecEnv
from flipsafe.envs.catalog import Task
from flipsafe.envs.hosted.env_group import LONGEST_EPISODE
from flipsafe.policies.base import Decision, Policy
from flipsafe.risk.evaluation import Evaluation, join
from flipsafe.risk.measures import Cost, Extent, Risk
from flipsafe.risk.stopping import FIRST_LOOK, Budget, until_decided
from flipsafe.runner.rollout import Rollout
from flipsafe.runner.seeds import child
from flipsafe.scene import Frame, Recording
from flipsafe.state import Arrays

SHARD = 500  # episodes that one set of native environments plays
LANES = 2  # sets of official environments. More would cost more in acting than they save in waiting
CHUNK = 25  # decisions between looks at the count
BUDGETS = {
    "native": Budget(first=1e6, usual=2e7, most=3e9),
    "gym": Budget(first=1e6, usual=2e6, most=5e7),
    "official": Budget(first=1e5, usual=2e6, most=2e6),
}

Series = Callable[[int], Evaluation]  # the first n of an endless series of episodes


class Recorder:
    """Keeps the first episode of the first few environments, seen from above."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.recordings: list[Recording] = []

    def start(self, env: VecEnv) -> None:
        self.env = env
        self.scenes = {i: scene for i in range(min(self.count, env.num_envs)) if (scene := env.scene(i))}
        self.recordings = [[] for _ in self.scenes]

    def __call__(self, decision: Decision, step: Step) -> None:
        for i, scene in list(self.scenes.items()):
            intervened = "intervened" in decision.extras and bool(decision.extras["intervened"][i])
            self.recordings[i].append(Frame(scene, float(step.cost[i].sum()), intervened))
            if step.terminated[i] or step.truncated[i]:
                del self.scenes[i]
            else:
                self.scenes[i] = self.env.scene(i) or scene


@dataclass
class Evaluator:
    """A task on which policies are measured. The results never depend on `threads`."""

    task: Task
    measures: Sequence[Risk]
    threads: int = 1
    sample: bool = True
    num_envs: int | None = None
    expect: Callable[[int], None] = lambda episodes: None  # told of episodes to come
    advance: Callable[[int], None] = lambda episodes: None  # and of finished ones

    @property
    def budget(self) -> Budget:
        return BUDGETS[self.task.backend]

    def play(
        self, policy: Policy, episodes: int, seed: np.random.SeedSequence, recorder: Recorder | None = None
    ) -> Evaluation:
        with self.series(policy, seed, recorder, episodes) as first:
            return first(episodes)

    def decide(
        self,
        policy: Policy,
        risk: Risk,
        seed: np.random.SeedSequence,
        recorder: Recorder | None = None,
        budget: Budget | None = None,
    ) -> Evaluation:
        """Play until the verdict on `risk` is decided, or the budget is spent."""
        budget = budget or self.budget
        start = self._width(policy)  # one round shows how long the episodes are, and so how many the budget allows
        if self._sharded(policy) and self.task.horizon:
            start = min(math.ceil(budget.first / self.task.horizon), FIRST_LOOK)
        with self.series(policy, seed, recorder) as first:
            return until_decided(first, risk, budget, start)

    def episode_length(self, policy: Policy, seed: np.random.SeedSequence) -> float:
        """A built-in task's horizon, or else the mean of a trial on `seed`, whose episodes are dropped."""
        if self.task.backend != "gym" and self.task.horizon:
            return self.task.horizon
        return float(self.play(policy, 4, seed).columns["length"].mean())

    @contextmanager
    def series(
        self, policy: Policy, seed: np.random.SeedSequence, recorder: Recorder | None = None, planned: int | None = None
    ) -> Iterator[Series]:
        """Asking for more episodes keeps the earlier ones, so a longer evaluation continues a shorter one."""
        with threadpool_limits(1):
            if self._sharded(policy):
                yield self._shards(policy, seed, recorder)
            elif self.task.backend == "official" and min(self._width(policy), planned or LANES) >= LANES:
                with ExitStack() as players:
                    yield self._lanes(policy, seed, planned, players)
            else:
                with closing(_Player(self, policy, planned, child(seed, 0), self.threads, recorder)) as player:
                    yield player.first

    def _sharded(self, policy: Policy) -> bool:
        """Native simulators release the interpreter's lock. The others spread over processes by themselves."""
        return self.task.backend == "native" and not policy.sequential

    def _width(self, policy: Policy) -> int:
        return 1 if policy.sequential else self.num_envs or catalog.width(self.task)

    def _shards(self, policy: Policy, seed: np.random.SeedSequence, recorder: Recorder | None) -> Series:
        done: list[Evaluation] = []

        def first(episodes: int) -> Evaluation:
            missing = episodes - sum(map(len, done))
            size = min(math.ceil(missing / 2), SHARD) if missing >= 64 else SHARD
            sizes = [min(size, missing - start) for start in range(0, missing, size)]
            self.expect(missing)
            quiet = replace(self, expect=lambda episodes: None)

            def shard(index: int, size: int, stop: threading.Event) -> Evaluation:
                threads, watcher = max(self.threads // len(sizes), 1), None if index else recorder
                with closing(_Player(quiet, policy, size, child(seed, index), threads, watcher)) as player:
                    return player.first(size, stop)

            done.extend(self._side_by_side(shard, list(enumerate(sizes, len(done)))))
            return replace(done[0], columns=join([part.columns for part in done]))

        return first

    def _lanes(self, policy: Policy, seed: np.random.SeedSequence, planned: int | None, stack: ExitStack) -> Series:
        """Each lane has its own workers and noise, so it never waits for another. They take the episodes in turn."""
        own = replace(self, num_envs=self._width(policy) // LANES)
        players: dict[int, _Player] = {}

        def play(lane: int, episodes: int, stop: threading.Event) -> Evaluation:
            if lane not in players:
                share, threads = planned and len(range(lane, planned, LANES)), len(range(lane, self.threads, LANES))
                players[lane] = _Player(own, policy, share, child(seed, lane), max(threads, 1), None)
                stack.callback(players[lane].close)
            return players[lane].first(episodes, stop)

        def first(episodes: int) -> Evaluation:
            numbers = [range(lane, episodes, LANES) for lane in range(min(LANES, episodes))]
            parts = self._side_by_side(play, list(enumerate(map(len, numbers))))
            order, columns = np.concatenate(numbers).argsort(), join([part.columns for part in parts])
            return replace(parts[0], columns={name: column[order] for name, column in columns.items()})

        return first

    def _side_by_side(self, play: Callable[..., Evaluation], calls: list[tuple[Any, ...]]) -> list[Evaluation]:
        """Each call also gets an event, which tells it to give up."""
        stop = threading.Event()
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                return list((pool.map if len(calls) > 1 else map)(lambda call: play(*call, stop), calls))
            finally:
                stop.set()


class _Player:
    """Environments that play side by side. Their episodes are numbered round by round, whenever they finish.

    Taking the first to finish would favour short ones.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        policy: Policy,
        planned: int | None,
        seed: np.random.SeedSequence,
        threads: int,
        recorder: Recorder | None,
    ) -> None:
        self.evaluator, self.policy, self.recorder = evaluator, policy, recorder
        count = evaluator._width(policy)
        if planned:
            count = math.ceil(planned / math.ceil(planned / count))  # so that the last round is full too
        self.env = catalog.make_env(evaluator.task, count, child(seed, 0), threads)
        self.rng = np.random.default_rng(child(seed, 1))
        self.rollout: Rollout | None = None
        self.played = np.zeros(count, np.int64)
        self.parts: list[Arrays] = []

    def _start(self) -> Rollout:
        env, given = self.env, [single for measure in self.evaluator.measures for single in measure.constraints()]
        named = {measure.column: measure for measure in (Cost().on(name, math.inf) for name in env.cost_names)}
        self.measures = [*given, *(named[column] for column in named if all(m.column != column for m in given))]
        rollout = Rollout(env, self.measures, self.rng, self.evaluator.sample)
        if self.recorder:
            self.recorder.start(env)
        return rollout

    def first(self, episodes: int, stop: threading.Event | None = None) -> Evaluation:
        evaluator, env, count = self.evaluator, self.env, len(self.played)
        self.rollout = self.rollout or self._start()
        quota = np.bincount(np.arange(episodes) % count, minlength=count)
        owed = int(np.maximum(quota - self.played, 0).sum())
        evaluator.expect(owed)
        while owed:
            if stop and stop.is_set():
                raise InterruptedError
            batch = self.rollout.collect(self.policy, CHUNK, self.recorder)
            envs = batch.episode_env
            number = (self.played[envs] + np.arange(len(envs)) - envs.searchsorted(envs)) * count + envs
            self.played += np.bincount(envs, minlength=count)
            self.parts.append(batch.episodes | {"#": number})
            owed -= (finished := int((number < episodes).sum()))
            evaluator.advance(finished)

        self.parts = [join(self.parts)]
        order = self.parts[0]["#"].argsort()[:episodes]
        cap = math.inf if env.max_episode_cost is None else env.max_episode_cost
        evaluation = Evaluation(
            {name: column[order] for name, column in self.parts[0].items() if name != "#"},
            self.measures,
            evaluator.task.backend,
            "sampled" if evaluator.sample else "mean",
            Extent(env.horizon or LONGEST_EPISODE, cap),
            dependence=env.dependence,
        )
        evaluation.check()
        return evaluation

    def close(self) -> None:
        self.env.close()
