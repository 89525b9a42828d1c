"""Acting on a table of values, and measuring what a policy does."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import whole
from flipsafe.tabular.envs import Numbering
from flipsafe.tabular.mdp import MDP


class Episodes(NamedTuple):
    """A row for each episode."""

    returns: np.ndarray  # undiscounted
    damage: np.ndarray  # steps with damage
    steps: np.ndarray


class TablePolicy:
    """Greedy on `q`, (S, budget + 1, A), by the budget left. Forbidden actions have the value -inf."""

    def __init__(
        self,
        q: np.ndarray,
        observation_space: spaces.Space | None = None,
        action_space: spaces.Space | None = None,
    ) -> None:
        self.q = q
        self.budget = self.left = q.shape[1] - 1
        self.observations = Numbering(observation_space or spaces.Discrete(q.shape[0]))
        self.actions = Numbering(action_space or spaces.Discrete(q.shape[2]))

    @property
    def value(self) -> np.ndarray:
        """(S,): the return from each state with the whole budget left, or -inf if that is too little."""
        return self.q[:, -1].max(1)

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. The policy is deterministic, and takes `seed` only to match the others."""
        self.left = self.budget

    def act(self, obs: Any, cost: float = 0.0) -> Any:
        """The best allowed action. `cost` is the last step's."""
        self.left = max(self.left - int(cost > 0), 0)
        return self.actions.value(int(self.choose(self.observations.number(obs), self.left)))

    def choose(self, states: np.ndarray | int, left: np.ndarray | int) -> np.ndarray:
        values = self.q[states, left]
        stuck = np.isneginf(values.max(-1))
        if stuck.any():
            state, budget = np.extract(stuck, states)[0], np.extract(stuck, left)[0]
            raise FlipsafeError(f"No action in state {state} is sure to keep within a budget of {budget}.")
        return values.argmax(-1)


def simulate(
    mdp: MDP, policy: TablePolicy | np.ndarray, episodes: int, *, horizon: int = 1000, seed: int = 0
) -> Episodes:
    """Play a `TablePolicy`, or (S, A) action probabilities, for at most `horizon` steps an episode."""
    shape = policy.q.shape[::2] if isinstance(policy, TablePolicy) else np.shape(policy)
    if shape != (mdp.states, mdp.actions):
        raise FlipsafeError(f"The policy is for {shape} states and actions, but this is {mdp}.")
    if not isinstance(policy, TablePolicy):
        thresholds = np.cumsum(policy, axis=1)
        if np.min(policy) < 0 or not np.allclose(thresholds[:, -1], 1):
            raise FlipsafeError("Each row of the policy must hold probabilities that sum to 1.")
    rng = np.random.default_rng(seed)
    live = np.arange(whole("episodes", episodes, 1))
    played = Episodes(np.zeros(episodes), np.zeros(episodes, np.int64), np.zeros(episodes, np.int64))
    state = rng.choice(mdp.states, episodes, p=mdp.start)
    for _ in range(whole("horizon", horizon, 1)):
        if isinstance(policy, TablePolicy):
            action = policy.choose(state, np.maximum(policy.budget - played.damage[live], 0))
        else:
            action = (thresholds[state, :-1] <= rng.random((len(live), 1))).sum(1)
        outcome = mdp.draw(state * mdp.actions + action, rng)
        played.returns[live] += mdp.reward[outcome]
        played.damage[live] += mdp.damage[outcome]
        played.steps[live] += 1
        on = ~mdp.done[outcome]
        live, state = live[on], mdp.next_state[outcome[on]]
        if not len(live):
            break
    return played
