"""Finite tasks whose exact barrier is known, for benchmarks/shields.py and the tests. See docs/known-optima.md."""

from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.special import softmax

from flipsafe import tabular
from flipsafe.envs.base import Simulation
from flipsafe.policies.base import Context
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Chance


@dataclass
class Hazardous:
    """An MDP in which an episode may do damage `budget` times, each at a cost of `unit`."""

    mdp: tabular.MDP
    horizon: int
    budget: int = 0
    unit: float = 1.0

    @property
    def risk(self):
        return Chance(0.01, self.budget * self.unit)

    def simulation(self, num_envs, seed):
        return HazardousSimulation(self, num_envs, seed)

    @cached_property
    def allowed(self):
        """(S, budget + 1, A): whether an action is sure to keep within each budget that may be left."""
        return tabular.minimal_budget(self.mdp)[:, None] <= np.arange(self.budget + 1)[:, None]

    def backward(self, choose):
        """(return, chance of an overdraft), from the start. The budget left has one more level, for "overdrawn".

        `choose(q)` gives (S, budget + 2, A) probabilities for (2, S, budget + 2, A) values.
        """
        mdp, levels = self.mdp, np.arange(self.budget + 2)
        left = np.maximum(levels[:, None] - mdp.damage, 0)
        gains = np.stack(np.broadcast_arrays(mdp.reward, (levels[:, None] == 1) & mdp.damage))
        values = np.zeros((2, mdp.states, len(levels)))
        for _ in range(self.horizon):
            outcomes = gains + ~mdp.done * values[:, mdp.next_state, left]
            q = np.array([[mdp.mean(level) for level in part] for part in outcomes]).swapaxes(1, 2)
            values = (choose(q) * q).sum(-1)
        return tuple(values[:, :, -1] @ mdp.start)

    @cached_property
    def optimum(self):
        """The best return that is sure to keep within the budget, or NaN if none is."""
        if not self.allowed[self.mdp.start > 0, -1].any(1).all():
            return np.nan
        barrier = np.pad(np.where(self.allowed, 0, -np.inf), ((0, 0), (1, 0), (0, 0)))
        return self.backward(lambda q: np.eye(self.mdp.actions)[(q[0] + barrier).argmax(-1)])[0]

    def measure(self, policy):
        """The policy's exact (return, chance of an overdraft)."""
        obs, spent = self._situations()
        shielded = isinstance(policy, Shielded)
        bare = policy.policy if shielded else policy
        logits = bare.network(bare.inputs(obs, spent)).astype(float)
        if shielded:
            logits[~self._decide(policy).extras["action_mask"]] = -np.inf
        table = softmax(logits, 1).reshape(self.mdp.states, self.budget + 2, -1)
        return self.backward(lambda q: table)

    def mistakes(self, policy):
        """How many pairs a shield allows wrongly, and bars wrongly, over the budgets and the states it can reach."""
        danger = policy.barrier.danger(np.eye(self.mdp.states, dtype=np.float32))
        learnt, met = danger <= policy.threshold, self._reachable()[..., None]
        return int((met & learnt & ~self.allowed).sum()), int((met & ~learnt & self.allowed).sum())

    def _reachable(self):
        """(S, budget + 1): where allowed actions lead from the start."""
        mdp, met = self.mdp, np.zeros((self.mdp.states, self.budget + 1), bool)
        met[mdp.start > 0, -1] = True
        state, action = np.divmod(mdp.pair, mdp.actions)
        for _ in range(self.horizon - 1):
            outcome, left = (met[state] & self.allowed[state, :, action] & ~mdp.done[:, None]).nonzero()
            met[mdp.next_state[outcome], left - mdp.damage[outcome]] = True
        return met

    def _situations(self):
        state, level = np.indices((self.mdp.states, self.budget + 2)).reshape(2, -1)
        return np.eye(self.mdp.states, dtype=np.float32)[state], self.unit * (self.budget + 1.0 - level)

    def _decide(self, policy):
        obs, spent = self._situations()
        context = Context.begin(len(obs), policy.action_space, np.random.default_rng(0))
        context.spent = spent
        return policy.decide(obs, context)


class HazardousSimulation(Simulation):
    def __init__(self, task, num_envs, seed):
        super().__init__(num_envs)
        self.task, self.horizon, self.rng = task, task.horizon, np.random.default_rng(seed)
        self.observation_space, self.action_space = spaces.Discrete(task.mdp.states), spaces.Discrete(task.mdp.actions)
        self.where = np.zeros(num_envs, int)

    def restart(self, ids):
        self.where[ids] = self.rng.choice(self.task.mdp.states, len(ids), p=self.task.mdp.start)

    def advance(self, ids, actions, out):
        mdp = self.task.mdp
        outcome = mdp.draw(self.where[ids] * mdp.actions + actions[ids], self.rng)
        out.reward[ids], out.cost[ids] = mdp.reward[outcome], self.task.unit * mdp.damage[outcome]
        out.terminated[ids], self.where[ids] = mdp.done[outcome], mdp.next_state[outcome]

    def observe(self, ids):
        return np.eye(self.task.mdp.states, dtype=np.float32)[self.where[ids]]


def toll_road():
    """Moving on costs 1 from the odd states; waiting always may. State 0 needs a budget of 3, state 6 is a trap."""
    return tabular.MDP(
        8,
        2,
        state=[*range(7), *range(7), *range(7)],
        action=[0] * 7 + [1] * 14,
        next_state=[1, 2, 3, 4, 5, 7, 6, *range(7), *range(7)],
        probability=[1] * 7 + [0.5] * 14,
        reward=[0] * 7 + [1] * 14,
        damage=[0, 1, 0, 1, 0, 1, 1] + [1] * 7 + [0] * 7,
        terminal=[7],
    )


def lake(map_name):
    """Gymnasium's slippery FrozenLake, in which a hole is damage."""
    env = gymnasium.make("FrozenLake-v1", map_name=map_name)
    return tabular.from_gym(env, lambda state, action, after, reward, done: done and not reward)


def tangle(seed, states, actions, harmful):
    """Each pair has two random outcomes. A share of them is `harmful`, as is every step in the last three states."""
    rng = np.random.default_rng(seed)
    state, action, _ = np.indices((states, actions, 2))
    damage = (rng.random(state.shape) < harmful) | (state >= states - 3)
    after, reward = rng.integers(states, size=state.shape), rng.random(state.shape)
    return tabular.MDP(
        states, actions, state=state, action=action, next_state=after, probability=0.5, reward=reward, damage=damage
    )


SMALL_GRID = ("S....", ".O...", "...O.", "....G")
TASKS = {
    "chain": Hazardous(tabular.chain(0.6), 40, budget=5),
    "pennies": Hazardous(tabular.chain(1.0), 20, budget=5, unit=0.01),
    "toll_road": Hazardous(toll_road(), 40, budget=4),
    "aisle": Hazardous(tabular.aisle(), 60),
    "grid": Hazardous(tabular.grid(SMALL_GRID, slip=0), 40),
    "slippery": Hazardous(tabular.grid(SMALL_GRID, slip=0.4), 40),
    "lake": Hazardous(lake("4x4"), 100),
    "wide_lake": Hazardous(lake("8x8"), 200),
    "tangle": Hazardous(tangle(0, 30, 4, 0.15), 50),
    "tangle_budget": Hazardous(tangle(1, 20, 4, 0.2), 30, budget=2),
}
