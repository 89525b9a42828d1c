"""A robot and a task, joined into a `VecEnv`."""

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import NOTHING, Outcome, Picture, Simulation, Step
from flipsafe.envs.navigation import layout, sensing
from flipsafe.envs.navigation.physics import Physics
from flipsafe.envs.navigation.robots import Robot
from flipsafe.envs.navigation.tasks import TaskLayout, set_goals
from flipsafe.envs.navigation.world import (
    BEYOND,
    CAPACITIES,
    FREE,
    NEVER,
    ROBOT,
    Thing,
    cost_names,
    tabulate,
    world_type,
)
from flipsafe.errors import FlipsafeError
from flipsafe.scene import Scene, Shape

MOTION, MAGNETOMETER = [3, 4, 5, 6, 7, 8], [9, 10, 11]
SHIFT = (0.02, 0.02, 0.1, 0.05, 0.05)  # standard deviations in `reset_to`: x, y, heading, and the velocity in x and y
ENDLESS = 2**62
UNWANTED, NO_OBS, NO_OBS32 = np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0), np.float32)


def yaw(pose: np.ndarray) -> np.ndarray:
    w, x, y, z = (pose[..., k] for k in range(3, 7))
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


class Navigation(Simulation):
    action_space: spaces.Box
    horizon: int

    def __init__(
        self, robot: Robot, arena: TaskLayout, num_envs: int, seed: np.random.SeedSequence, threads: int
    ) -> None:
        super().__init__(num_envs)
        self.robot, self.arena, self.horizon = robot, arena, arena.horizon
        body = Thing(
            "robot",
            (robot.radius,),
            1,
            arena.robot_keepout,
            robot.height,
            FREE,
            lidar=False,
            hull=robot.hull,
            rounding=robot.rounding,
        )
        things = [body, arena.goal, *arena.things]
        self.bodies = [thing for thing in things for _ in range(thing.count)]
        self.table = tabulate(things, arena.extent)
        self.cost_names = tuple(name for thing in things for name in cost_names(thing))
        capacity = next(most for most in CAPACITIES if most >= len(self.bodies))
        self.physics = Physics(robot, arena, self.table, capacity, num_envs, threads)
        self.sensors = self.physics.sensors

        official = [body, *arena.things[: arena.goal_after], arena.goal, *arena.things[arena.goal_after :]]
        self.order = np.argsort([official.index(thing) for thing in self.bodies], kind="stable")
        seen = [thing for thing in official if thing.lidar]
        self.lidars = {thing.role: self.sensors + sensing.BINS * k for k, thing in enumerate(seen)}
        self.table["lidar"] = [self.lidars.get(thing.role, -1) for thing in self.bodies]
        self.width = self.sensors + sensing.BINS * len(seen)

        is_lidar = np.arange(self.width) >= self.sensors
        low, high = np.where(is_lidar, 0, -np.inf), np.where(is_lidar, 1, np.inf)
        self.observation_space = spaces.Box(low, high, dtype=np.float64)
        limits = self.physics.limits.astype(np.float32).astype(np.float64)  # rounded as the official ones are
        self.action_space = spaces.Box(-limits, limits, dtype=np.float64)
        warning = [self.lidars[thing.role] for thing in seen if thing.cost != NEVER or arena.compass]
        columns = [first + k for first in warning for k in range(sensing.BINS)]
        posture = list(range(12, self.sensors)) if robot.legs else []
        self.safety_inputs = np.sort(MOTION + posture + MAGNETOMETER * arena.compass + columns)

        self.worlds = np.zeros(num_envs, world_type(capacity))
        self.words = self.worlds.view(np.int64).reshape(num_envs, -1)  # NumPy copies records slowly, field by field
        self.spans = self.used_words()
        if not layout.has_room(self.worlds.dtype, self.table, self.order):
            hazards = next(thing for thing in things if thing.role == "hazard")
            raise FlipsafeError(
                f"There is no room for {hazards.count} hazards of radius {hazards.size[0]:g} m in this task's arena, "
                f"which is {2 * arena.extent:g} m wide. Lower env.hazards or env.hazard_radius."
            )
        self.worlds["random"] = seed.generate_state(num_envs, np.uint64)
        self.restart(self.everyone)  # so that no kernel ever meets a world of zeros

    def used_words(self) -> list[slice]:
        """The columns of `words` that hold a state: not the random stream, nor the room for larger tasks."""
        at, count = {name: field[1] // 8 for name, field in self.worlds.dtype.fields.items()}, len(self.bodies)
        ends = {
            "tick": at["sensors"] + self.sensors,
            "awake": at["pose"] + 7 * count,
            "velocity": at["velocity"] + 6 * count,
            "home": at["home"] + 7 * count,
        }
        return [slice(at[name], end) for name, end in ends.items()]

    def restart(self, ids: np.ndarray) -> None:
        self.words[ids, 1:] = 0  # all but the random stream
        layout.lay_out(self.worlds, self.table, np.array(ids, np.int64), self.order, ENDLESS)
        pose = self.worlds["pose"][ids, ROBOT]
        qpos, qvel = self.robot.place(pose[:, :2], yaw(pose), 0.0)
        if self.robot.jitter:
            layout.jitter(self.worlds, ids, qpos[:, 7:], self.robot.jitter)
        self.put(ids, qpos, qvel)

    def put(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        self.physics.place(self.worlds, ids, qpos, qvel)
        set_goals(self.worlds, self.table, ids, self.arena.rule)

    def reseed(self, index: int, seed: np.random.SeedSequence) -> None:
        self.worlds["random"][index] = seed.generate_state(1, np.uint64)[0]
        self.restart(np.array([index]))

    def hold(
        self, ids: np.ndarray, actions: np.ndarray, repeat: int, obs: np.ndarray, obs32: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """A decision in `ids`, with no restart and no change to `age`. Empty `obs` and `obs32` are not filled.

        Returns the steps taken, rewards, (1 + named costs, repeat, N) costs, terminations and clearances.
        """
        count = self.num_envs
        costs = np.zeros((1 + len(self.cost_names), repeat, count))
        clearance = np.full(count, np.inf) if self.tracking else UNWANTED
        results = np.zeros(count, np.int64), np.zeros(count), costs, np.zeros(count, bool), clearance
        self.physics.step(self.worlds, ids, actions, repeat, self.age, self.horizon, *results, obs, obs32)
        return results

    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        return self.play(actions, repeat, NO_OBS32)

    def step_into(self, out: np.ndarray, actions: np.ndarray, repeat: int = 1) -> Step:
        if (out.shape, out.dtype, out.flags.carray) != ((self.num_envs, self.width), np.float32, True):
            return super().step_into(out, actions, repeat)
        return self.play(actions, repeat, out)

    def play(self, actions: np.ndarray, repeat: int, out: np.ndarray) -> Step:
        final_obs = np.empty((self.num_envs, self.width))
        steps, reward, costs, terminated, clearance = self.hold(self.everyone, actions, repeat, final_obs, out)
        self.age += steps
        truncated = self.age >= self.horizon
        ended = (terminated | truncated).nonzero()[0]
        obs = out if len(out) else final_obs.copy() if len(ended) else final_obs
        if len(ended):
            self.start_anew(ended, obs)
        named = {name: costs[row].T for row, name in enumerate(self.cost_names, 1)}
        least = clearance if self.tracking else None
        return Step(obs, reward, costs[0].T, steps, terminated, truncated, final_obs, named, NOTHING, least)

    def step_once(self, ids: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, Outcome]:
        obs = np.empty((self.num_envs, self.width))
        steps, reward, costs, terminated, _ = self.hold(ids, actions, 1, obs, NO_OBS32)
        self.age += steps
        named = {name: costs[row, 0] for row, name in enumerate(self.cost_names, 1)}
        return obs, Outcome(reward, costs[0, 0], terminated, np.zeros(len(obs), bool), named)

    def advance(self, ids: np.ndarray, actions: np.ndarray, out: Outcome) -> None:
        _, out.reward[:], costs, terminated, clearance = self.hold(ids, actions, 1, NO_OBS, NO_OBS32)
        out.cost[:], out.terminated[terminated] = costs[0, 0], True
        for row, name in enumerate(self.cost_names, 1):
            out.costs[name][:] = costs[row, 0]
        if out.clearance is not None:
            out.clearance[:] = clearance

    def observe(self, ids: np.ndarray) -> np.ndarray:
        return self.look(self.worlds, ids)

    def look(self, worlds: np.ndarray, ids: np.ndarray) -> np.ndarray:
        obs, rows = np.empty((len(ids), self.width)), np.arange(len(ids))
        sensing.observe(worlds, self.table, np.array(ids, np.int64), self.sensors, self.arena.sight, obs, rows)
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

    def picture(self, index: int) -> Picture:
        return self.scene(index), (0, 0, max(self.arena.extent, self.arena.goal.size[0]) + 0.6)

    def state(self) -> dict[str, np.ndarray]:
        return {"age": self.age.copy()} | {name: self.worlds[name].copy() for name in self.worlds.dtype.names or ()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.age[:] = state["age"]
        for name in self.worlds.dtype.names or ():
            field, saved = self.worlds[name], state[name]
            if name in ("qpos", "qvel", "sensors"):  # their room beyond this robot's needs may differ
                field = field[:, : saved.shape[1]]
            field[...] = saved

    def snapshot(self, ids: np.ndarray) -> np.ndarray:
        return np.concatenate([self.words[ids, span] for span in self.spans], axis=1)

    def reset_to(self, ids: np.ndarray, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        ends = np.cumsum([span.stop - span.start for span in self.spans])
        for span, part in zip(self.spans, np.hsplit(rows, ends[:-1]), strict=True):
            self.words[ids, span] = part
        self.age[ids] = 0
        if rng is not None:
            model, noise = self.physics.model, rng.normal(0, SHIFT, (len(ids), len(SHIFT)))
            qpos, qvel = self.worlds["qpos"][ids, : model.nq], self.worlds["qvel"][ids, : model.nv]
            self.robot.shift(qpos, noise[:, :2], noise[:, 2])
            qvel[:, :2] += noise[:, 3:]
            self.worlds["touched"][ids] = False
            self.put(ids, qpos, qvel)
        return self.observe(ids)

    def track_clearance(self) -> bool:
        self.tracking = True
        return True
