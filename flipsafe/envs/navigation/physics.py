"""Steps worlds: in kernels while the robot touches nothing, and otherwise in the smallest model that will do."""

from typing import Any, NoReturn

import mujoco
import numpy as np

from flipsafe.envs.navigation import batches, cubes, islands, models, stepping
from flipsafe.envs.navigation.robots import EULER, Robot, never
from flipsafe.envs.navigation.tasks import TaskLayout
from flipsafe.envs.navigation.world import FIXED, FREE, MOST_MOTORS, TOWED, plan_type
from flipsafe.envs.threads import shared
from flipsafe.errors import FlipsafeError

# A step in which a body outruns its margin is taken again with the next of these factors on all margins.
SLACKS = (1.0, 4.0, 1000.0)


class Physics:
    """A task has at most one kind of free or towed thing, and it comes last."""

    def __init__(
        self, robot: Robot, arena: TaskLayout, table: np.ndarray, capacity: int, size: int, threads: int
    ) -> None:
        self.robot, self.table, self.size, self.slacks = robot, table, size, np.array(SLACKS)
        self.fixed = [thing for thing in arena.things for _ in range(thing.count) if thing.mobility == FIXED]
        self.loose = last = [arena.goal, *arena.things][-1]
        self.orbit = np.zeros(1, models.ORBIT)
        self.extend_orbit(arena.horizon)
        if last.mobility == FREE:
            table["height"][-last.count :] = models.resting_height(last, robot.clock)
        self.plans = np.zeros(size, plan_type(capacity))
        self.batches = np.zeros((threads, 2 * last.count + 2), batches.BATCH)  # they keep nothing between steps
        self.model = model = self.build(0)  # of the robot alone
        self.taps, self.limits = models.taps(model, model.nsensor - 2), model.actuator_ctrlrange[:, 1]
        self.sensors, sizes = len(self.taps), (model.nq, model.nv, model.nu, model.nsensordata - 7)
        is_cube = last.mobility == FREE and last.parts == (("box", (last.size[0],) * 3, (0, 0, 0)),)
        coasts, limits = is_cube and robot.clock.integrator == EULER, np.resize(self.limits, MOST_MOTORS)
        rules = (arena.rule, self.sensors, arena.sight, robot.clock.timestep, robot.fallen, limits, sizes)
        self.rules = np.array([(*rules, robot.glide is never, True, coasts)], stepping.RULES)
        spaces = [(robot.workspace(model), cubes.workspace(last.size[0]), own) for own in self.batches]
        self.decide = shared(stepping.stepper(robot.glide, robot.separation), spaces)
        self.simulated = float(size * (robot.glide is never))  # MuJoCo's steps in a recent decision

    def __reduce__(self) -> NoReturn:
        """A copy would hold the addresses of batches that it does not own."""
        raise TypeError("A simulator cannot be copied. Make another, and give it this one's state() with restore().")

    def extend_orbit(self, tick: int) -> None:
        if self.loose.mobility == TOWED and tick >= len(self.orbit):
            self.orbit = models.orbit(self.loose, self.robot.clock, tick + tick // 8)

    def build(self, key: int) -> mujoco.MjModel:
        """Give every thread a batch of the model with this key."""
        model = models.build(self.robot, [self.loose] * (key // 2) + self.fixed * (key % 2))
        self.batches[:, key] = [batches.make(model, self) for _ in self.batches]
        return model

    def place(self, worlds: np.ndarray, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Put robots in a state, and read their sensors with the motors off and nothing touched."""
        # Any other kind of array would be compiled for anew.
        ids, qpos, qvel = np.array(ids, np.int64), np.array(qpos, float, order="C"), np.array(qvel, float, order="C")
        if (qpos.shape, qvel.shape) != ((len(ids), self.model.nq), (len(ids), self.model.nv)):
            raise ValueError(f"{qpos.shape} positions and {qvel.shape} velocities do not fit {len(ids)} of this robot.")
        if not islands.place(worlds, ids, qpos, qvel, self.taps, self.rules, self.batches[0]):
            raise self.failure(islands.FAILED)

    def step(self, worlds: np.ndarray, ids: np.ndarray, actions: np.ndarray, repeat: int, *results: Any) -> None:
        """Hold the actions in `ids`. `results` are the arrays of `stepping.stepper`'s job, from `age` on."""
        actions = np.array(actions, np.float64, order="C")
        if actions.shape != (shape := (self.size, len(self.limits))):
            raise FlipsafeError(f"Actions must have the shape {shape}, not {actions.shape}.")
        if self.loose.mobility == TOWED:
            self.extend_orbit(int(worlds["tick"].max()) + repeat)
        stopped, threads = np.zeros(self.size, np.int64), len(ids) * repeat / self.robot.share + self.simulated
        arrays = (worlds, self.table, self.plans, self.orbit, self.rules, self.slacks, self.taps, actions, stopped)
        while (count := self.decide(threads, ids, *arrays, *results)) < 0:
            if stopped.min() < 0:
                raise self.failure(stopped.min())
            ids = stopped.nonzero()[0]
            for key in set(stopped[ids].tolist()):
                self.build(key)
        self.simulated += 0.1 * (count - self.simulated)

    def failure(self, outcome: int) -> FlipsafeError:
        if outcome == islands.FAILED:
            errors = (batches.error(batch) for batch in self.batches.flat if batch["handle"])
            return FlipsafeError(f"The simulation failed. {next(filter(None, errors), '')}")
        return FlipsafeError("An action is NaN." if outcome == stepping.NAN_ACTION else "The simulation diverged.")
