"""Steps worlds: in kernels while the robot touches nothing, and otherwise in the smallest model that will do."""

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from flipsafe.envs.navigation import cubes, islands, models
from flipsafe.envs.navigation.robots import Robot
from flipsafe.envs.navigation.world import FIXED, FREE, PLAN, SUBSTEPS, TOWED, Thing
from flipsafe.errors import FlipsafeError

ALL_STAGES = int(mujoco.mjtStage.mjSTAGE_ACC)
# A step in which a body outruns its margin is taken again with the next of these factors on all margins.
SLACKS = (1.0, 4.0, 1000.0)


class Group:
    """A MuJoCo batch for the worlds whose step needs the same bodies. It keeps nothing between steps."""

    def __init__(self, robot: Robot, things: list[Thing], size: int, threads: int) -> None:
        model = models.build(robot, things)
        self.batch = batch = Batch(model, size, threads)
        self.readings = batch.bind("sensordata")
        self.slots = np.arange(size, dtype=np.int32)
        self.leads = batch.bind("mocap_pos") if any(thing.mobility == TOWED for thing in things) else None
        loose = sum(thing.mobility != FIXED for thing in things)
        fields = ("QPOS", "QVEL", "WARMSTART", "CTRL", "MOCAP_POS", "MOCAP_QUAT")
        bits = [int(getattr(mujoco.mjtState, f"mjSTATE_{field}")) for field in fields]
        starts = [mujoco.mj_stateSize(model, int(mujoco.mjtState.mjSTATE_INTEGRATION) & bit - 1) for bit in bits]
        self.sensors = model.nsensordata - 7 - len(things)
        sizes = (model.nq - 7 * loose, model.nv - 6 * loose, self.sensors)
        self.columns = np.array([(*starts, *sizes)], islands.COLUMNS)


class Physics:
    """A task has at most one kind of free or towed thing, and it comes last."""

    def __init__(
        self, robot: Robot, things: list[Thing], table: np.ndarray, horizon: int, size: int, threads: int
    ) -> None:
        self.robot, self.table, self.size, self.threads = robot, table, size, threads
        self.seconds = SUBSTEPS * robot.timestep
        self.fixed = [thing for thing in things for _ in range(thing.count) if thing.mobility == FIXED]
        self.loose = last = things[-1]
        self.orbit = np.zeros(horizon + 1, models.ORBIT)
        if last.mobility == TOWED:
            self.orbit = models.orbit(last, robot.timestep, horizon)
        elif last.mobility == FREE:
            table["height"][-last.count :] = models.resting_height(last, robot.timestep)
        is_cube = last.mobility == FREE and last.parts == (("box", (last.size[0],) * 3, (0, 0, 0)),)
        self.cube = cubes.workspace(last.size[0]) if is_cube else None
        self.plans = np.zeros(size, PLAN)
        self.members = np.zeros((2 * last.count + 2, size), np.int64)
        self.counts = np.zeros(len(self.members), np.int64)
        self.groups = {0: Group(robot, [], max(size, 256), threads)}  # roomy, since `place` may have many poses
        self.glide = robot.glider(self.groups[0].batch.model, threads) if robot.glider else None

    def group(self, key: int) -> Group:
        if key not in self.groups:
            things = [self.loose] * (key // 2) + self.fixed * (key % 2)
            self.groups[key] = Group(self.robot, things, self.size, self.threads)
        return self.groups[key]

    def place(self, worlds: np.ndarray, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Put robots in a state, and read their sensors with the motors off and nothing touched."""
        group = self.groups[0]
        batch = group.batch
        worlds["qpos"][ids, : qpos.shape[1]], worlds["qvel"][ids, : qvel.shape[1]] = qpos, qvel
        for start in range(0, len(ids), batch.nsim):
            part = slice(start, start + batch.nsim)
            count = len(ids[part])
            batch.qpos[:count], batch.qvel[:count] = qpos[part], qvel[part]
            batch.ctrl[:count] = batch.qacc_warmstart[:count] = 0
            batch.forward(group.slots[:count])
            worlds["sensors"][ids[part], : group.sensors] = group.readings[:count, : group.sensors]
            worlds["pose"][ids[part], 0] = group.readings[:count, group.sensors :]

    def step(self, worlds: np.ndarray, ids: np.ndarray, actions: np.ndarray) -> None:
        table, plans = self.table, self.plans
        stirring = islands.begin(worlds, table, ids, self.orbit, plans, actions)
        if stirring < 0:
            raise FlipsafeError("An action is NaN.")
        if stirring and self.cube is not None:
            cubes.coast(self.cube, worlds, table, ids, plans, self.robot.timestep)
        if self.glide is None or self.glide(ids, worlds, table, plans):
            for slack in SLACKS:
                if not self.simulate(worlds, ids, slack):
                    break
            else:
                raise FlipsafeError("The simulation diverged.")
        islands.finish(worlds, table, ids, self.orbit, plans, self.seconds)

    def simulate(self, worlds: np.ndarray, ids: np.ndarray, slack: float) -> int:
        """Give MuJoCo the steps not yet done. Returns how many must be taken again."""
        table, orbit, plans = self.table, self.orbit, self.plans
        islands.sort(worlds, table, ids, plans, self.seconds, slack, self.members, self.counts)
        remaining = 0
        for key, count in enumerate(self.counts.tolist()):
            if not count:
                continue
            group, members = self.group(key), self.members[key, :count]
            batch, slots = group.batch, group.slots[:count]
            islands.load(worlds, table, members, plans, group.columns, batch.state)
            try:
                if group.leads is None:
                    batch.step(slots, SUBSTEPS, ALL_STAGES)
                else:
                    for substep in range(SUBSTEPS):
                        islands.tow(worlds, members, orbit, plans, substep, group.leads)
                        batch.step(slots, 1, ALL_STAGES if substep == SUBSTEPS - 1 else 0)
            except SimulationError as error:
                raise FlipsafeError(f"The simulation failed. {error}") from error
            remaining += islands.store(worlds, table, members, plans, group.columns, batch.state, group.readings)
        return remaining
