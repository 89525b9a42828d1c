"""What a learner may ask of the world, and the kernel builder, which turns samples into an MDP."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import whole
from flipsafe.tabular.envs import Numbering, from_rows
from flipsafe.tabular.mdp import MDP

Transition = tuple[int, float, bool, bool, bool]  # next state, reward, damage, terminated, truncated


@dataclass(frozen=True)
class Simulator:
    """A generative model: `sample(state, action, rng)` gives (next_state, reward, damage, done)."""

    states: int
    actions: int
    sample: Callable[[int, int, np.random.Generator], tuple]
    start: ArrayLike = 0

    def __post_init__(self) -> None:
        whole("states", self.states, 1)
        whole("actions", self.actions, 1)

    def step(self, state: int, action: int, rng: np.random.Generator) -> Transition:
        after, reward, damage, done = self.sample(state, action, rng)
        if not 0 <= after < self.states:
            raise FlipsafeError(f"The simulator gave next state {after}, outside 0 to {self.states - 1}.")
        return _checked(after, reward, damage, done, False)


class Stepper:
    """A Gymnasium environment in numbered states and actions. It goes on only from where it is."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env
        self.observations, self.choices = Numbering(env.observation_space), Numbering(env.action_space)
        self.states, self.actions = self.observations.size, self.choices.size
        self.seeded = False

    def reset(self, rng: np.random.Generator) -> int:
        obs, _ = self.env.reset(seed=None if self.seeded else int(rng.integers(2**31)))
        self.seeded = True
        return self.observations.number(obs)

    def step(self, state: int, action: int, rng: np.random.Generator) -> Transition:
        obs, reward, terminated, truncated, info = self.env.step(self.choices.value(action))
        if "cost" not in info:
            raise FlipsafeError('The environment must report damage in info["cost"] at every step.')
        return _checked(self.observations.number(obs), float(reward), info["cost"], terminated, truncated)


def _checked(after: int, reward: float, cost: float, terminated: bool, truncated: bool) -> Transition:
    # A NaN cost would pass for no damage.
    if not (np.isfinite(reward) and cost >= 0):
        raise FlipsafeError(f"A step needs a finite reward and a cost of 0 or more, not {reward} and {cost}.")
    return int(after), float(reward), bool(cost > 0), bool(terminated), bool(truncated)


def build_kernel(model: MDP | Simulator, samples: int, *, seed: int = 0) -> MDP:
    """The MDP of the frequencies in `samples` draws of each pair.

    Once it has seen every possible outcome (see `kernel_samples`), its B* and k* are the true ones.
    """
    samples, rng = whole("samples", samples, 1), np.random.default_rng(seed)
    if isinstance(model, MDP):
        return MDP(
            model.states,
            model.actions,
            state=model.pair // model.actions,
            action=model.pair % model.actions,
            next_state=model.next_state,
            probability=_multinomial(model, samples, rng) / samples,
            reward=model.reward,
            damage=model.damage,
            done=model.done,
            start=model.start,
            terminal=model.terminal,
        )
    rows = []
    for state, action in np.ndindex(model.states, model.actions):
        counts: Counter = Counter()
        rewards: dict[tuple, float] = {}
        for _ in range(samples):
            after, reward, damage, done, _ = model.step(state, action, rng)
            counts[after, damage, done] += 1
            rewards[after, damage, done] = rewards.get((after, damage, done), 0.0) + reward
        rows += [(state, action, k[0], n / samples, rewards[k] / n, *k[1:]) for k, n in counts.items()]
    return from_rows(model.states, model.actions, rows, start=model.start)


def _multinomial(mdp: MDP, samples: int, rng: np.random.Generator) -> np.ndarray:
    """How often each outcome comes up, drawn at once for all pairs with equally many outcomes."""
    counts, sizes = np.zeros(len(mdp.pair)), np.diff(mdp.offsets)
    for size in np.unique(sizes):
        outcomes = mdp.offsets[:-1][sizes == size, None] + np.arange(size)
        counts[outcomes] = rng.multinomial(samples, mdp.probability[outcomes])
    return counts
