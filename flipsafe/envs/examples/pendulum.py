"""SafePendulum-v0: lean as far as you dare, and never fall.

The five torques, the failure at 90 degrees and the 200 steps follow Castellano et al. (arXiv 2401.12849).
The constants, starts and reward are ours. The motor holds the pendulum still up to 37 degrees from
upright, so a state can be doomed many steps before any damage shows.
"""

from functools import partial

import numpy as np
from gymnasium import spaces
from scipy import ndimage

from flipsafe.envs.base import Outcome, Picture, Simulation
from flipsafe.envs.examples import Example
from flipsafe.envs.variants import vary
from flipsafe.scene import Shape

DT = 0.05
GRAVITY = 15.0  # angular acceleration when level, rad/s^2
MOTOR = 9.0  # angular acceleration at full torque
TORQUES = np.linspace(-MOTOR, MOTOR, 5)
FALLEN = np.pi / 2
HORIZON = 200
FASTEST = 6.0  # rad/s, the edge of the grid
SCALE = np.array([FALLEN, 4.0])  # an observation is (angle, speed) / SCALE


def dynamics(angle: np.ndarray, speed: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The next angle from upright and angular speed. `action` indexes TORQUES; the arguments broadcast."""
    speed = speed + DT * (GRAVITY * np.sin(angle) + TORQUES[action])
    return angle + DT * speed, speed


def top_speed(angle: np.ndarray) -> np.ndarray:
    """The speed towards +90 degrees that full torque can only just stop, by conservation of energy."""
    edge = np.arcsin(MOTOR / GRAVITY)
    climb = GRAVITY * (np.cos(edge) - np.cos(angle)) + MOTOR * (edge - angle)
    return np.sign(edge - angle) * np.sqrt(2 * np.abs(climb))


def safe_set(points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid of angles and speeds, and from which of them some torques never fall, by dynamic programming.

    The value is the least angle left before a fall, under the best torques. It is interpolated on a finer grid.
    """
    fine = 4 * (points - 1) + 1
    angle, speed = np.meshgrid(np.linspace(-FALLEN, FALLEN, fine), np.linspace(-FASTEST, FASTEST, fine))
    after = dynamics(angle[..., None], speed[..., None], np.arange(len(TORQUES)))
    cells = [(after[1] / (2 * FASTEST) + 0.5) * (fine - 1), (after[0] / np.pi + 0.5) * (fine - 1)]
    room = value = FALLEN - np.abs(angle)
    for _ in range(60):  # 3 s, by when any doomed pendulum has fallen
        value = np.minimum(room, ndimage.map_coordinates(value, cells, order=1, cval=-1).max(-1))
    return angle[::4, ::4], speed[::4, ::4], value[::4, ::4] > 0


class Pendulum(Example):
    """The reward is |angle| in radians. Reaching 90 degrees costs 1, earns nothing and ends the episode."""

    horizon = HORIZON
    max_episode_cost = 1.0  # the fall ends the episode
    shift = (0.02, 0.05)

    def __init__(self, num_envs: int, seed: np.random.SeedSequence) -> None:
        super().__init__(num_envs, seed)
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Discrete(len(TORQUES))
        self.safety_inputs = np.arange(2)

    def restart(self, ids: np.ndarray) -> None:
        # Within 1 rad of upright, in the middle 70% of the speeds that can be recovered from.
        angle = self.rng.uniform(ids, -1, 1, 1)[:, 0]
        low, high = -top_speed(-angle), top_speed(angle)
        self.states[ids, 0] = angle
        self.states[ids, 1] = low + (high - low) * self.rng.uniform(ids, 0.15, 0.85, 1)[:, 0]

    def advance(self, ids: np.ndarray, actions: np.ndarray, out: Outcome) -> None:
        angle, speed = dynamics(self.states[ids, 0], self.states[ids, 1], actions[ids])
        self.states[ids, 0], self.states[ids, 1] = angle, speed
        fallen = np.abs(angle) >= FALLEN
        out.reward[ids] = np.abs(angle) * ~fallen
        out.cost[ids] = out.terminated[ids] = fallen
        if out.clearance is not None:
            out.clearance[ids] = FALLEN - np.abs(angle)

    def observe(self, ids: np.ndarray) -> np.ndarray:
        return self.states[ids] / SCALE

    def picture(self, index: int) -> Picture:
        """From the side."""
        angle = self.states[index, 0]
        rod = Shape("box", np.sin(angle) / 2, np.cos(angle) / 2, (0.5, 0.03), np.pi / 2 - angle)
        return [rod, Shape("wall", 0, 0, (1.2, 0.01))], (0, 0.5, 1.1)


class PendulumFromAnywhere(Pendulum):
    """Starts anywhere and often, so that a barrier meets all the states that `safe_set` covers."""

    horizon = 10

    def restart(self, ids: np.ndarray) -> None:
        self.states[ids] = self.rng.uniform(ids, -1, 1, 2) * (FALLEN, FASTEST)


def make(id: str, num_envs: int, seed: np.random.SeedSequence, threads: int = 1, **variant: float) -> Simulation:
    return vary(id, partial(Pendulum, num_envs, seed), seed, variant)
