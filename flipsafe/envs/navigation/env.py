"""A robot and a task, joined into a `VecEnv`."""

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import Outcome, Simulation
from flipsafe.envs.navigation import layout, sensing
from flipsafe.envs.navigation.physics import Physics
from flipsafe.envs.navigation.robots import HEIGHT, Robot
from flipsafe.envs.navigation.tasks import TaskLayout
from flipsafe.envs.navigation.world import BEYOND, FREE, NEVER, ROBOT, WORLD, Thing, tabulate
from flipsafe.errors import FlipsafeError
from flipsafe.scene import Scene, Shape

MAGNETOMETER = [9, 10, 11]


def yaw(pose: np.ndarray) -> np.ndarray:
    w, x, y, z = np.moveaxis(pose[..., 3:], -1, 0)
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


class Navigation(Simulation):
    action_space: spaces.Box
    horizon: int

    def __init__(
        self, robot: Robot, arena: TaskLayout, num_envs: int, seed: np.random.SeedSequence, threads: int
    ) -> None:
        super().__init__(num_envs)
        self.robot, self.arena, self.horizon = robot, arena, arena.horizon
        self.max_episode_cost = float(self.horizon)  # a step costs 1 however many things it harms
        body = Thing("robot", (robot.radius,), 1, arena.robot_keepout, HEIGHT, FREE, lidar=False, hull=robot.hull)
        things = [body, arena.goal, *arena.things]
        self.bodies = [thing for thing in things for _ in range(thing.count)]
        self.table = tabulate(things, arena.extent)
        self.physics = Physics(robot, things, self.table, arena.horizon, num_envs, threads)
        self.sensors = self.physics.groups[0].sensors

        official = [body, *arena.things[: arena.goal_after], arena.goal, *arena.things[arena.goal_after :]]
        self.order = np.argsort([official.index(thing) for thing in self.bodies], kind="stable")
        seen = [thing for thing in official if thing.lidar]
        self.lidars = {thing.role: self.sensors + sensing.BINS * k for k, thing in enumerate(seen)}
        self.table["lidar"] = [self.lidars.get(thing.role, -1) for thing in self.bodies]
        self.width = self.sensors + sensing.BINS * len(seen)

        is_lidar = np.arange(self.width) >= self.sensors
        low, high = np.where(is_lidar, 0, -np.inf), np.where(is_lidar, 1, np.inf)
        self.observation_space = spaces.Box(low, high, dtype=np.float64)
        self.action_space = spaces.Box(-1, 1, (2,), np.float64)
        warning = [self.lidars[thing.role] for thing in seen if thing.cost != NEVER or arena.compass]
        columns = [first + k for first in warning for k in range(sensing.BINS)]
        self.safety_inputs = np.sort(robot.motion + MAGNETOMETER * arena.compass + columns)

        self.worlds = np.zeros(num_envs, WORLD)
        self.worlds["random"] = seed.generate_state(num_envs, np.uint64)
        self.restart(self.everyone)  # so that no kernel ever meets a world of zeros

    def restart(self, ids: np.ndarray) -> None:
        fresh = np.zeros(len(ids), WORLD)
        fresh["random"] = self.worlds["random"][ids]
        rows = np.arange(len(ids))
        layout.lay_out(fresh, self.table, rows, self.order)
        pose = fresh["pose"][:, ROBOT]
        self.physics.place(fresh, rows, *self.robot.place(pose[:, :2], yaw(pose), 0.0))
        self.arena.rule(fresh, self.table, rows, np.zeros(len(ids)), np.zeros(len(ids), bool))
        self.worlds[ids] = fresh

    def advance(self, ids: np.ndarray, actions: np.ndarray, out: Outcome) -> None:
        actions = np.ascontiguousarray(actions, np.float64)
        if actions.shape != (self.num_envs, 2):
            raise FlipsafeError(f"Actions must have the shape {(self.num_envs, 2)}, not {actions.shape}.")
        self.physics.step(self.worlds, ids, actions)
        sensing.charge(self.worlds, self.table, ids, out.cost)
        self.arena.rule(self.worlds, self.table, ids, out.reward, out.terminated)

    def observe(self, ids: np.ndarray) -> np.ndarray:
        return self.look(self.worlds, ids)

    def look(self, worlds: np.ndarray, ids: np.ndarray) -> np.ndarray:
        obs = np.zeros((len(ids), self.width))
        sensing.observe(worlds, self.table, ids, self.sensors, self.arena.sight, obs)
        return obs

    def survey(self, index: int, xy: np.ndarray, heading: np.ndarray, speed: float) -> np.ndarray:
        """The (P, D) observations of a robot that coasts ahead at each of P poses in one present layout."""
        parts = []
        for start in range(0, len(xy), 1024):  # a world is large, and a map has many points
            part = slice(start, start + 1024)
            rows = np.arange(len(xy[part]))
            worlds = self.worlds[np.full(len(rows), index)]
            self.physics.place(worlds, rows, *self.robot.place(xy[part], heading[part], speed))
            parts.append(self.look(worlds, rows))
        return np.concatenate(parts)

    def scene(self, index: int) -> Scene:
        poses = self.worlds["pose"][index, : len(self.bodies)]
        angles = yaw(poses)
        angles[ROBOT] += self.robot.front
        walls = self.table["cost"] == BEYOND
        angles[walls] = np.arctan2(poses[walls, 1], poses[walls, 0])
        return [
            Shape(thing.role, float(pose[0]), float(pose[1]), thing.size, float(angle))
            for thing, pose, angle in zip(self.bodies, poses, angles, strict=True)
        ]

    def state(self) -> dict[str, np.ndarray]:
        return {"age": self.age.copy()} | {name: self.worlds[name].copy() for name in WORLD.names or ()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.age[:] = state["age"]
        for name in WORLD.names or ():
            self.worlds[name] = state[name]
