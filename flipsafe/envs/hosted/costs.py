"""What the host makes of the costs that an environment reports: none is negative, and no episode passes the cap."""

import math
import sys
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from flipsafe.envs.base import Step
from flipsafe.envs.hosted.env_group import BrokenEnv
from flipsafe.risk.budget import overdrawn


@cache
def say_once(name: str, message: str) -> None:
    print(f"The environment '{name}' {message}", file=sys.stderr)


class CostGuard:
    def __init__(self, name: str, num_envs: int) -> None:
        self.name = name
        self.cap: float | None = None
        self.names: list[str] = []
        self.spent = np.zeros(num_envs)  # in the current episodes

    def declare(self, cap: Any = None, names: Any = None) -> None:
        if cap is not None:
            if not (isinstance(cap, Real) and float(cap) >= 0):
                raise BrokenEnv(f"has a max_episode_cost of {cap!r:.80}. It must be a number, 0 or more.")
            self.cap = float(cap) if math.isfinite(cap) else None
        if names is not None:
            if isinstance(names, str) or not all(isinstance(name, str) for name in names):
                raise BrokenEnv(f"has cost_names of {names!r:.80}. They must be a list, such as ['hazards'].")
            self.names = list(dict.fromkeys([*self.names, *(name.removeprefix("cost_") for name in names)]))

    def check(self, step: Step) -> Step:
        self.clip(step.cost)
        if self.cap is not None:
            self.spent += step.cost.sum(1)
            if overdrawn(most := self.spent.max(), self.cap):
                raise BrokenEnv(
                    f"ran up a cost of {most:.7g} in one episode, over its max_episode_cost of {self.cap:.7g}. "
                    "Set env.max_episode_cost to the most that any episode can cost."
                )
            self.spent[step.terminated | step.truncated] = 0
        return step._replace(costs=self.named(step)) if step.costs or self.names else step

    def named(self, step: Step) -> dict[str, np.ndarray]:
        """Every known name, and any new one that holds a number."""
        for name, cost in step.costs.items():
            if np.isfinite(cost).all():
                self.clip(cost)
                if name not in self.names:
                    self.names.append(name)
            elif name in self.names:
                raise BrokenEnv(f"returned an info['cost_{name}'] that is not one finite number.")
        return {name: step.costs[name] if name in step.costs else np.zeros(step.cost.shape) for name in self.names}

    def clip(self, cost: np.ndarray) -> None:
        if cost.min() < 0:
            say_once(self.name, "returned a negative cost. Such costs count as 0, so that they cannot cancel damage.")
            np.maximum(cost, 0, out=cost)
