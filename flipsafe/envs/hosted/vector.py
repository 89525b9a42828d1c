"""`VecEnv`s over groups of ordinary environments. Where a group runs has no effect on its results."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import Step, VecEnv
from flipsafe.envs.hosted.costs import CostGuard
from flipsafe.envs.hosted.env_group import BrokenEnv, EnvGroup, Seeding, check_state_sizes, explain
from flipsafe.envs.hosted.process import Worker
from flipsafe.errors import FlipsafeError


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong into an error that names the environment."""
    try:
        yield
    except FlipsafeError:
        raise
    except Exception as error:
        raise FlipsafeError(f"The environment '{name}' {explain(error)}") from error


class Hosted(VecEnv):
    """What the two hosts share: seeds, the description of the task, and the checks on its costs."""

    dependence: str | None = None  # why its episodes cannot be taken as independent, with the remedy
    naming_advice = ""  # for a cost that is asked for and not found
    gives_clearance = False

    def __init__(self, name: str, num_envs: int, seed: np.random.SeedSequence) -> None:
        self.name, self.num_envs = name, num_envs
        self.seeds = seed.generate_state(num_envs)  # 32 bits, the most that the official package takes
        self.guard = CostGuard(name, num_envs)
        self.may_report: Callable[[str], bool] = lambda name: False  # a cost that is not among `cost_names`

    @abstractmethod
    def reset_copies(self, mask: list[bool]) -> np.ndarray: ...

    @abstractmethod
    def step_copies(self, actions: np.ndarray, repeat: int) -> Step: ...

    @abstractmethod
    def call(self, method: str, ids: np.ndarray | None = None, *rows: np.ndarray) -> list[Any]:
        """Each group's answer to a method of `EnvGroup`. It gets its own among the rising `ids`, and their `rows`."""

    def adopt(self, description: dict[str, Any]) -> None:
        self.observation_space = description["observation_space"]
        self.action_space = description["action_space"]
        self.horizon, self.restartable = description["horizon"], description["restartable"]
        if description["safety_inputs"] is not None:
            inputs = self.safety_inputs = np.asarray(description["safety_inputs"])
            size = spaces.flatdim(self.observation_space)
            if inputs.ndim != 1 or inputs.dtype.kind not in "iu" or inputs.min() < 0 or inputs.max() >= size:
                raise BrokenEnv(f"has safety_inputs that are not a list of indices from 0 to {size - 1}.")
        self.guard.declare(description["max_episode_cost"], description["cost_names"])

    @property
    def max_episode_cost(self) -> float | None:  # type: ignore[override]
        return self.guard.cap

    @property
    def cost_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.guard.names)

    def track_cost(self, name: str) -> bool:
        """Report this named cost at every step. False if there is no such cost."""
        if found := name in self.guard.names or self.may_report(name):
            self.guard.declare(names=[name])
        return found

    def reset(self, mask: np.ndarray | None = None) -> np.ndarray:
        mask = np.ones(self.num_envs, bool) if mask is None else mask
        self.guard.spent[mask] = 0
        with blaming(self.name):
            return self.reset_copies(mask.tolist())

    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        actions = np.asarray(actions, self.action_space.dtype)
        with blaming(self.name):
            return self.guard.check(self.step_copies(actions, repeat))

    def snapshot(self, ids: np.ndarray) -> np.ndarray | None:
        if not self.restartable:
            return None
        order = ids.argsort()
        with blaming(self.name):
            states = [state for group in self.call("snapshot", ids[order]) for state in group]
            check_state_sizes(set(map(len, states)))
        return np.stack(states)[order.argsort()]

    def reset_to(self, ids: np.ndarray, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """No start is shifted: only the user knows which states near a given one are valid."""
        order = ids.argsort()
        self.guard.spent[ids] = -np.inf  # the cap was declared for episodes from true starts
        with blaming(self.name):
            return np.concatenate(self.call("reset_to", ids[order], rows[order]))[order.argsort()]

    def track_clearance(self) -> bool:
        if self.gives_clearance:
            with blaming(self.name):
                self.call("track_clearance")
        return self.gives_clearance


class InProcess(Hosted):
    def __init__(
        self,
        name: str,
        num_envs: int,
        seed: np.random.SeedSequence,
        factory: Callable[[], Any],
        horizon: int | None = None,
        seeding: Seeding | None = None,
    ) -> None:
        super().__init__(name, num_envs, seed)
        with blaming(name):
            self.group = EnvGroup(factory, self.seeds.tolist(), horizon, seeding)
            self.adopt(self.group.describe())

    def reset_copies(self, mask: list[bool]) -> np.ndarray:
        return self.group.reset(mask)

    def step_copies(self, actions: np.ndarray, repeat: int) -> Step:
        return Step(*self.group.step(actions.tobytes(), repeat))

    def call(self, method: str, ids: np.ndarray | None = None, *rows: np.ndarray) -> list[Any]:
        return [getattr(self.group, method)(*([] if ids is None else [ids.tolist(), *rows]))]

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
        threads: int,
        launch: Callable[[], Worker],
        horizon: int | None = None,
        seeding: Seeding | None = None,
    ) -> None:
        super().__init__(name, num_envs, seed)
        shares = np.array_split(np.arange(num_envs), min(threads, num_envs))
        self.shares = [slice(share[0], share[-1] + 1) for share in shares]
        self.workers: list[Worker] = []
        with blaming(name), self.closing_on_error():
            self.workers.extend(launch() for _ in shares)
            for worker in self.workers:
                worker.await_greeting()
            calls = [("start", recipe, self.seeds[share].tolist(), horizon, seeding) for share in self.shares]
            self.adopt(self.ask(calls)[0])

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """After any break in a call, the replies under way would be taken for those of the next one."""
        try:
            yield
        except BaseException:
            for worker in self.workers:
                worker.kill()
            self.close()
            raise

    def ask(self, calls: list[tuple]) -> list[Any]:
        if not self.workers:
            raise BrokenEnv("is closed.")
        with self.closing_on_error():
            for worker, call in zip(self.workers, calls, strict=True):
                worker.send(*call)
            return [worker.receive() for worker in self.workers]

    def reset_copies(self, mask: list[bool]) -> np.ndarray:
        return np.concatenate(self.ask([("reset", mask[share]) for share in self.shares]))

    def step_copies(self, actions: np.ndarray, repeat: int) -> Step:
        replies = self.ask([("step", actions[share].tobytes(), repeat) for share in self.shares])
        *arrays, costs, info, clearance = zip(*replies, strict=True)
        fields: list[Any] = [*map(np.concatenate, arrays), self.merge(costs, 0.0, repeat), self.merge(info, np.nan)]
        return Step(*fields)._replace(clearance=None if clearance[0] is None else np.concatenate(clearance))

    def call(self, method: str, ids: np.ndarray | None = None, *rows: np.ndarray) -> list[Any]:
        def arguments(share: slice) -> list[Any]:
            if ids is None:
                return []
            own = (ids >= share.start) & (ids < share.stop)
            return [(ids[own] - share.start).tolist(), *(x[own] for x in rows)]

        return self.ask([(method, *arguments(share)) for share in self.shares])

    def merge(self, parts: tuple[dict[str, np.ndarray], ...], absent: float, *shape: int) -> dict[str, np.ndarray]:
        """The workers' columns as one, though not every worker has every key."""
        merged: dict[str, np.ndarray] = {}
        for share, part in zip(self.shares, parts, strict=True):
            for key, values in part.items():
                if key not in merged:
                    merged[key] = np.full((self.num_envs, *shape), absent)
                merged[key][share] = values
        return merged

    def close(self) -> None:
        workers, self.workers = self.workers, []
        for worker in workers:
            with suppress(BrokenEnv):
                worker.send("close")
        for worker in workers:
            worker.close()
