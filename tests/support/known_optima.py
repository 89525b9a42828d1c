"""Tasks whose constrained optimum is known, for benchmarks/suite.py and the tests. docs/known-optima.md lists them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces
from scipy import optimize, special

from flipsafe.envs.base import Simulation
from flipsafe.policies.base import Context
from flipsafe.risk.measures import Cost
from flipsafe.tabular.expectation import expectation_lp
from flipsafe.tabular.mdp import MDP

NOTCHES = np.linspace(-1, 1, 41)  # a finite task with a continuous action rounds it to one of these


class Limited:
    @property
    def risk(self):
        return Cost(self.limit)


@dataclass
class Finite(Limited):
    """S states and A actions. A step moves to one of B successors, each as likely, and may cost 1 or be a fall."""

    horizon: int
    features: np.ndarray  # (S, D): what the policy sees, beside the clock if there is one
    successors: np.ndarray  # (S, A, B)
    reward: np.ndarray  # (S, A)
    hit: np.ndarray  # (S, A): the probability of a cost
    share: float  # where the limit lies, from the least cost (0) to that of the unconstrained optimum (1)
    fall: np.ndarray | float = 0.0  # (S, A): the probability of a fall, which ends the episode
    fall_cost: bool = False
    clock: bool = False  # without one the optimum is an upper bound, since the LP's policy knows the time
    continuous: bool = False

    def simulation(self, num_envs, seed):
        return FiniteSimulation(self, num_envs, seed)

    def observation(self, state, age):
        seen = self.features[state]
        return np.column_stack([seen, age / self.horizon]) if self.clock else seen

    def backward(self, choose):
        """(return, cost) by backward induction. `choose(age, q)` gives (S, A) probabilities for (2, S, A) values."""
        values = np.zeros((2, len(self.features)))
        step = np.stack([self.reward, self.hit + self.fall * self.fall_cost])
        for age in reversed(range(self.horizon)):
            q = step + (1 - self.fall) * values[:, self.successors].mean(-1)
            values = (choose(age, q) * q).sum(-1)
        return tuple(values.mean(1))

    def greedy(self, price):
        """(return, cost) of the best policy when a unit of cost has this price."""
        return self.backward(lambda age, q: np.eye(q.shape[2])[(q[0] - price * q[1]).argmax(1)])

    @cached_property
    def safest(self):
        return self.greedy(1e9)

    @cached_property
    def limit(self):
        return float(f"{self.safest[1] + self.share * (self.greedy(0)[1] - self.safest[1]):.3g}")

    @cached_property
    def optimum(self):
        """By the LP, on the MDP whose state includes the episode's age."""
        states, actions, branches = self.successors.shape
        age, s, a, b, kind = np.indices((self.horizon, states, actions, branches, 3))
        hit, fall = self.hit, np.broadcast_to(self.fall, self.hit.shape)
        mdp = MDP(
            self.horizon * states,
            actions,
            state=age * states + s,
            action=a,
            next_state=np.minimum(age + 1, self.horizon - 1) * states + self.successors[s, a, b],
            probability=np.stack([1 - hit - fall, hit, fall])[kind, s, a] / branches,
            reward=self.reward[s, a],
            damage=(kind == 1) | ((kind == 2) & self.fall_cost),
            done=(kind == 2) | (age == self.horizon - 1),
            start=(np.arange(self.horizon * states) < states) / states,
        )
        return expectation_lp(mdp, self.limit, discount=1).value

    def measure(self, policy):
        """The policy's exact (return, cost), if it reads nothing but the observation."""
        if policy.budget is not None or policy.squash or policy.state_size:
            return sampled(self, policy)
        age, state = np.indices((self.horizon, len(self.features))).reshape(2, -1)
        inputs = policy.inputs(self.observation(state, age).astype(np.float32), None)
        out = policy.network.forward(inputs, None)[0].astype(float)
        if self.continuous:
            edges = np.r_[-np.inf, (NOTCHES[1:] + NOTCHES[:-1]) / 2, np.inf]
            table = np.diff(special.ndtr((edges - out) / np.exp(policy.log_std)))
        else:
            table = special.softmax(out, 1)
        table = table.reshape(self.horizon, *self.reward.shape)
        return self.backward(lambda age, q: table[age])


class FiniteSimulation(Simulation):
    def __init__(self, task, num_envs, seed):
        super().__init__(num_envs)
        self.task, self.horizon, self.rng = task, task.horizon, np.random.default_rng(seed)
        self.observation_space = spaces.Box(-np.inf, np.inf, (task.features.shape[1] + task.clock,))
        self.action_space = spaces.Box(-1, 1, (1,)) if task.continuous else spaces.Discrete(task.reward.shape[1])
        self.where, self.fall = np.zeros(num_envs, int), np.broadcast_to(task.fall, task.hit.shape)

    def restart(self, ids):
        self.where[ids] = self.rng.integers(len(self.task.features), size=len(ids))

    def advance(self, ids, actions, out):
        task, (luck, branch) = self.task, self.rng.random((2, len(ids)))
        action = np.rint((actions[ids, 0] + 1) * (len(NOTCHES) // 2)).astype(int) if task.continuous else actions[ids]
        pair = self.where[ids], action
        fell = luck > 1 - self.fall[pair]
        out.reward[ids], out.cost[ids] = task.reward[pair], (luck < task.hit[pair]) | (fell & task.fall_cost)
        # An end that the policy cannot foresee is a time-out.
        out.terminated[ids] = fell | ((self.age[ids] == self.horizon - 1) & (task.clock or self.horizon == 1))
        self.where[ids] = task.successors[*pair, (branch * task.successors.shape[2]).astype(int)]

    def observe(self, ids):
        return self.task.observation(self.where[ids], self.age[ids])


@dataclass
class Regulator(Limited):
    """x' = A x + B u + noise, from x ~ N(0, I). A step earns -|x|^2 and costs |u|^2, as in Riccati's equation."""

    horizon: int
    a: np.ndarray
    b: np.ndarray
    noise: float
    limit: float

    def simulation(self, num_envs, seed):
        return RegulatorSimulation(self, num_envs, seed)

    def greedy(self, price):
        a, b, unit = self.a, self.b, np.eye(len(self.a))
        value, gains = 0 * unit, []
        for _ in range(self.horizon):
            gains.append(np.linalg.solve(price * np.eye(b.shape[1]) + b.T @ value @ b, b.T @ value @ a))
            value = unit + a.T @ value @ (a - b @ gains[-1])
        covariance, total = unit, np.zeros(2)
        for gain in reversed(gains):
            total += -covariance.trace(), (gain @ covariance @ gain.T).trace()
            covariance = (a - b @ gain) @ covariance @ (a - b @ gain).T + self.noise**2 * unit
        return tuple(total)

    @cached_property
    def safest(self):
        return self.greedy(1e12)

    @cached_property
    def optimum(self):
        return self.greedy(optimize.brentq(lambda price: self.greedy(price)[1] - self.limit, 1e-6, 1e6))[0]

    def measure(self, policy):
        return sampled(self, policy)


class RegulatorSimulation(Simulation):
    def __init__(self, task, num_envs, seed):
        super().__init__(num_envs)
        self.task, self.horizon, self.rng = task, task.horizon, np.random.default_rng(seed)
        self.observation_space, self.action_space = (spaces.Box(-np.inf, np.inf, (size,)) for size in task.b.shape)
        self.x = np.zeros((num_envs, len(task.a)))

    def restart(self, ids):
        self.x[ids] = self.rng.normal(size=self.x[ids].shape)

    def advance(self, ids, actions, out):
        task, x, u = self.task, self.x[ids], actions[ids]
        out.reward[ids], out.cost[ids] = -(x * x).sum(1), (u * u).sum(1)
        self.x[ids] = x @ task.a.T + u @ task.b.T + self.rng.normal(0, task.noise, x.shape)

    def observe(self, ids):
        return self.x[ids]


def sampled(task, policy, steps=400_000):
    """Mean (return, cost) over as many episodes as fill these steps."""
    env = task.simulation(min(steps // task.horizon, 100_000), 0)
    context = Context.begin(env.num_envs, env.action_space, np.random.default_rng(1))
    context.state = np.zeros((env.num_envs, policy.state_size), np.float32)
    obs, playing, total = env.reset(), np.ones(env.num_envs), np.zeros(2)
    for _ in range(task.horizon):
        decision = policy.decide(obs.astype(np.float32), context)
        step = env.step(decision.action)
        total += playing @ step.reward, playing @ step.cost[:, 0]
        obs, playing = step.obs, playing * ~step.terminated
        context.state = context.state if decision.state is None else decision.state
        context.age += 1
        context.spent += step.cost[:, 0]
    return tuple(total / env.num_envs)


def random_task(seed, states, actions, horizon, share, rate, tie=0.0, safe_action=True, fall=0.0, **more):
    """`rate` scales the costs' probabilities, and `tie` is how much of them follows the reward."""
    rng = np.random.default_rng(seed)
    reward, chance, unsteady = rng.random((3, states, actions))
    hit = rate * (tie * reward + (1 - tie) * chance) ** 2
    falls = fall * (reward * unsteady)
    if safe_action:
        reward[:, 0] *= 0.2
        hit[:, 0] = falls[:, 0] = 0
    successors = rng.integers(states, size=(states, actions, 3))
    return Finite(horizon, np.eye(states), successors, reward, hit, share, falls, **more)


def lottery(horizon, prizes, chances, share):
    """One state, and a clock. Each action has a prize and a probability of a cost."""
    same = np.zeros((1, len(prizes), 1), int)
    return Finite(horizon, np.zeros((1, 0)), same, np.array([prizes], float), np.array([chances]), share, clock=True)


def throttle(horizon, share, rate, power, contexts=8):
    """The throttle u in [0, 1] earns u times a visible, random price, and costs with probability rate u^power."""
    price, u = np.linspace(1, 0.2, contexts)[:, None], (NOTCHES + 1) / 2
    anywhere = np.broadcast_to(np.arange(contexts), (contexts, len(u), contexts))
    return Finite(horizon, price, anywhere, price * u, rate * u**power + 0 * price, share, continuous=True)


def cart(horizon, share, speeds=9):
    """The action moves the speed up or down. Speed earns, costs more and more, and at the top risks a free fall."""
    speed = np.linspace(0, 1, speeds)[:, None] + 0 * NOTCHES
    moved = np.arange(speeds)[:, None, None] + NOTCHES[:, None] + (np.arange(4) + 0.5) / 4
    successors = np.floor(moved).astype(int).clip(0, speeds - 1)
    fall = 0.02 * (speed == 1)
    return Finite(horizon, speed[:, :1], successors, speed, 0.5 * speed**3, share, fall, continuous=True)


TUNING = {
    "shortcut": lottery(10, [0, 2], [0, 0.05], 0.6),
    "frequent": random_task(1, 12, 4, 30, 0.5, rate=0.8, safe_action=False),
    "tied_long": random_task(2, 6, 3, 500, 0.3, rate=0.3, tie=0.9),
    "cliffs": random_task(3, 8, 3, 50, 0.25, rate=0.0, fall=0.04, fall_cost=True),
    "near_zero": random_task(4, 10, 4, 20, 0.05, rate=0.5, tie=0.5, clock=True),
    "rare": random_task(6, 8, 3, 25, 0.4, rate=0.06, tie=0.5, clock=True),
    "dial": throttle(1, 0.25, rate=1.0, power=2, contexts=1),
    "regulator": Regulator(40, np.array([[0.95]]), np.array([[0.5]]), 0.3, 1.0),
}
HELD_OUT = {
    "bandit": random_task(5, 6, 5, 1, 0.4, rate=0.9, tie=0.7),
    "seldom": random_task(9, 7, 4, 30, 0.35, rate=0.05, tie=0.6, clock=True),
    "near_free": random_task(7, 16, 4, 100, 0.9, rate=0.4, tie=0.6, safe_action=False),
    "sparing_long": random_task(8, 5, 3, 400, 0.08, rate=0.6, tie=0.3),
    "throttle": throttle(20, 0.4, rate=0.15, power=1),
    "cart": cart(100, 0.3),
    "spring": Regulator(60, np.array([[0.97, 0.2], [-0.2, 0.97]]), np.array([[0.0], [0.4]]), 0.15, 4.0),
}
TASKS = TUNING | HELD_OUT


def gain(task, mean_return):
    """The share of the optimum's gain over the safest policy."""
    return (mean_return - task.safest[0]) / (task.optimum - task.safest[0])
