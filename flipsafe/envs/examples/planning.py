"""Planning2D-v0: reach a goal through a risky gap between two hazards, or by a slow detour.

The dynamics, noise, places and reward are those of Shen et al. 2024 (arXiv 2410.06474). The paper gives
no time step, speed limit or horizon. Ours let the detour arrive only just in time, and leave the gap a
risk that no steering removes, so that tossing a coin between the two routes beats any route in between.
"""

from functools import partial

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import Outcome, Picture, Simulation
from flipsafe.envs.examples import Example
from flipsafe.envs.variants import vary
from flipsafe.errors import FlipsafeError
from flipsafe.scene import Scene, Shape

DT = 0.25
SPEED = 2.4  # along each axis, at an action of 1
HORIZON = 40
NOISE = 0.6
GOAL = np.array([15.0, 15.0])
HAZARDS = np.array([[7.5, 10.0], [10.0, 5.0]])
RADIUS = 2.5


def clearance(positions: np.ndarray, radius: float = RADIUS) -> np.ndarray:
    """(N, 2) distances to the edge of each hazard, negative inside it."""
    return np.hypot(positions[:, :1] - HAZARDS[:, 0], positions[:, 1:] - HAZARDS[:, 1]) - radius


class Planning(Example):
    """s' = s + DT (SPEED a + noise). The reward is 1 / (distance^2 + 0.1), and a step in a hazard costs 1.

    Observations: the position, from -1 at the start to 1 at the goal; then, through tanh so that the last
    metre stands out, the way to the goal and the clearance of each hazard.
    """

    horizon = HORIZON
    cost_names = ("hazards",)
    shift = (0.02, 0.02)

    def __init__(self, num_envs: int, seed: np.random.SeedSequence, hazard_radius: float = RADIUS) -> None:
        super().__init__(num_envs, seed)
        self.radius, widest = hazard_radius, clearance(np.array([[0, 0], GOAL]), 0).min()
        if hazard_radius >= widest:
            raise FlipsafeError(f"env.hazard_radius={hazard_radius:g} would cover the goal. Keep it to {widest:.1f} m.")
        self.observation_space = spaces.Box(-np.inf, np.inf, (6,), np.float64)
        self.action_space = spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.safety_inputs = np.array([0, 1, 4, 5])

    def restart(self, ids: np.ndarray) -> None:
        self.states[ids] = 0

    def advance(self, ids: np.ndarray, actions: np.ndarray, out: Outcome) -> None:
        velocity = SPEED * actions[ids] + self.rng.normal(ids, NOISE, 2)
        self.states[ids] = positions = self.states[ids] + DT * velocity
        out.reward[ids] = 1 / (np.square(positions - GOAL).sum(1) + 0.1)
        room = np.minimum(*clearance(positions, self.radius).T)
        out.cost[ids] = out.costs["hazards"][ids] = room < 0
        if out.clearance is not None:
            out.clearance[ids] = room

    def observe(self, ids: np.ndarray) -> np.ndarray:
        positions = self.states[ids]
        room = clearance(positions, self.radius)
        return np.hstack([2 * positions / GOAL - 1, np.tanh(GOAL - positions), np.tanh(room)])

    def scene(self, index: int) -> Scene:
        x, y = self.states[index].tolist()
        hazards = [Shape("hazard", a, b, (self.radius,)) for a, b in HAZARDS.tolist()]
        return [Shape("robot", x, y, (0.2,)), Shape("goal", GOAL.item(0), GOAL.item(1), (0.5,)), *hazards]

    def picture(self, index: int) -> Picture:
        return self.scene(index), (7.5, 7.5, 10)


def make(id: str, num_envs: int, seed: np.random.SeedSequence, threads: int = 1, **variant: float) -> Simulation:
    return vary(id, partial(Planning, num_envs, seed), seed, variant, "hazard_radius")
