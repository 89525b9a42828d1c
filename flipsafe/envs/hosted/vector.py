"""`VecEnv`s over groups of ordinary environments. Where a group runs has no effect on its results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import Step, VecEnv
from flipsafe.envs.hosted.env_group import BrokenEnv, EnvGroup, explain
from flipsafe.envs.hosted.process import Worker
from flipsafe.errors import FlipsafeError


class Hosted(VecEnv):
    """What the two hosts share: seeds, the description of the task, and errors that name it."""

    def __init__(self, name: str, num_envs: int, seed: np.random.SeedSequence) -> None:
        self.name, self.num_envs = name, num_envs
        self.seeds = seed.generate_state(num_envs)  # 32 bits, the most that the official package takes

    def fault(self, error: Exception) -> FlipsafeError:
        return FlipsafeError(f"The environment '{self.name}' {explain(error)}")

    def adopt(self, description: dict[str, Any]) -> None:
        self.observation_space = description["observation_space"]
        self.action_space = description["action_space"]
        self.horizon = description["horizon"]
        if description["safety_inputs"] is not None:
            inputs = self.safety_inputs = np.asarray(description["safety_inputs"])
            size = spaces.flatdim(self.observation_space)
            if inputs.ndim != 1 or inputs.dtype.kind not in "iu" or inputs.min() < 0 or inputs.max() >= size:
                raise BrokenEnv(f"has safety_inputs that are not a list of indices from 0 to {size - 1}.")

    def flags(self, mask: np.ndarray | None) -> list[bool]:
        return [True] * self.num_envs if mask is None else mask.tolist()


class InProcess(Hosted):
    def __init__(
        self,
        name: str,
        num_envs: int,
        seed: np.random.SeedSequence,
        factory: Callable[[], Any],
        horizon: int | None,
    ) -> None:
        super().__init__(name, num_envs, seed)
        try:
            self.group = EnvGroup(factory, self.seeds.tolist(), horizon)
            self.adopt(self.group.describe())
        except Exception as error:
            raise self.fault(error) from error

    def reset(self, mask: np.ndarray | None = None) -> np.ndarray:
        try:
            return self.group.reset(self.flags(mask))
        except Exception as error:
            raise self.fault(error) from error

    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        data = np.asarray(actions, self.action_space.dtype).tobytes()
        try:
            return Step(*self.group.step(data, repeat))
        except Exception as error:
            raise self.fault(error) from error

    def close(self) -> None:
        self.group.close()


class InWorkers(Hosted):
    """`recipe` is ("module:function", argument): the call that makes one environment in a worker."""

    def __init__(
        self,
        name: str,
        num_envs: int,
        seed: np.random.SeedSequence,
        recipe: tuple[str, Any],
        horizon: int | None,
        threads: int,
        launch: Callable[[], Worker],
    ) -> None:
        super().__init__(name, num_envs, seed)
        shares = np.array_split(np.arange(num_envs), min(threads, num_envs))
        self.shares = [slice(share[0], share[-1] + 1) for share in shares]
        self.workers: list[Worker] = []
        with self.closing_on_error():
            self.workers.extend(launch() for _ in shares)
            for worker in self.workers:
                worker.await_greeting()
            calls = [("start", recipe, self.seeds[share].tolist(), horizon) for share in self.shares]
            self.adopt(self.ask(calls)[0])

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """After any break in a call, the replies under way would be taken for those of the next one."""
        try:
            yield
        except BaseException as error:
            for worker in self.workers:
                worker.kill()
            self.close()
            if isinstance(error, BrokenEnv):
                raise self.fault(error) from None
            raise

    def ask(self, calls: list[tuple]) -> list[Any]:
        if not self.workers:
            raise FlipsafeError(f"The environment '{self.name}' is closed.")
        with self.closing_on_error():
            for worker, call in zip(self.workers, calls, strict=True):
                worker.send(*call)
            return [worker.receive() for worker in self.workers]

    def reset(self, mask: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate(self.ask([("reset", self.flags(mask)[share]) for share in self.shares]))

    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        actions = np.asarray(actions, self.action_space.dtype)
        replies = self.ask([("step", actions[share].tobytes(), repeat) for share in self.shares])
        return Step(*map(np.concatenate, zip(*replies, strict=True)))

    def close(self) -> None:
        workers, self.workers = self.workers, []
        for worker in workers:
            with suppress(BrokenEnv):
                worker.send("close")
        for worker in workers:
            worker.close()
