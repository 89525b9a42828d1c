"""Plays a fixed number of whole episodes."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from flipsafe.envs import catalog
from flipsafe.envs.base import Step, VecEnv
from flipsafe.envs.catalog import Task
from flipsafe.policies.base import Decision, Policy
from flipsafe.risk.evaluation import Evaluation, join
from flipsafe.risk.measures import Risk
from flipsafe.runner.rollout import Rollout
from flipsafe.scene import Frame, Recording
from flipsafe.state import Arrays

SHARD = 1024  # episodes that one set of environments plays
CHUNK = 25  # decisions between looks at the count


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
    """A task on which policies are measured."""

    task: Task
    measures: Sequence[Risk]
    threads: int = 1
    sample: bool = True
    num_envs: int | None = None
    advance: Callable[[int], None] = lambda episodes: None  # told of finished episodes

    def play(
        self, policy: Policy, episodes: int, seed: np.random.SeedSequence, recorder: Recorder | None = None
    ) -> Evaluation:
        """The split into shards does not depend on `threads`, so neither do the results."""
        # Native simulators release the interpreter's lock. The others spread over processes by themselves.
        native = self.task.backend == "native"
        count = 2 * math.ceil(episodes / (2 * SHARD)) if native and episodes >= 64 else 1
        sizes = [len(part) for part in np.array_split(range(episodes), count)]
        stop = threading.Event()

        def shard(index: int, own_seed: np.random.SeedSequence) -> Arrays:
            threads = max(self.threads // count, 1)
            return self._shard(policy, sizes[index], own_seed, threads, None if index else recorder, stop)

        with threadpool_limits(1), ThreadPoolExecutor(self.threads) as pool:
            try:
                parts = list((pool.map if count > 1 else map)(shard, range(count), seed.spawn(count)))
            finally:
                stop.set()
        return Evaluation(join(parts), self.measures, self.task.backend, "sampled" if self.sample else "mean")

    def _shard(
        self,
        policy: Policy,
        episodes: int,
        seed: np.random.SeedSequence,
        threads: int,
        recorder: Recorder | None,
        stop: threading.Event,
    ) -> Arrays:
        """Each environment plays a quota that is set beforehand. Taking the first to finish would favour short ones."""
        rounds = math.ceil(episodes / (self.num_envs or catalog.width(self.task)))
        count = math.ceil(episodes / rounds)
        quota = np.bincount(np.arange(episodes) % count)
        env_seed, policy_seed = seed.spawn(2)
        parts = []
        with closing(catalog.make_env(self.task, count, env_seed, threads)) as env:
            rollout = Rollout(env, self.measures, np.random.default_rng(policy_seed), self.sample)
            if recorder:
                recorder.start(env)
            while quota.any() and not stop.is_set():
                batch = rollout.collect(policy, CHUNK, recorder)
                envs = batch.episode_env
                wanted = np.arange(len(envs)) - envs.searchsorted(envs) < quota[envs]
                quota -= np.bincount(envs[wanted], minlength=count)
                parts.append({name: column[wanted] for name, column in batch.episodes.items()})
                self.advance(int(wanted.sum()))
        return join(parts) if parts else {}
