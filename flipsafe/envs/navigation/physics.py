"""Steps worlds: in kernels while the robot touches nothing, and otherwise in the smallest model that will do."""

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from flipsafe.envs.kernels import shared
from flipsafe.envs.navigation import cubes, islands, models, stepping
from flipsafe.envs.navigation.robots import EULER, Robot, never
from flipsafe.envs.navigation.tasks import TaskLayout
from flipsafe.envs.navigation.world import FIXED, FREE, MOST_MOTORS, SUBSTEPS, TOWED, Thing, plan_type
from flipsafe.errors import FlipsafeError

ALL_STAGES = int(mujoco.mjtStage.mjSTAGE_ACC)
# A step in which a body outruns its margin is taken again with the next of these factors on all margins.
SLACKS = (1.0, 4.0, 1000.0)


class ContactBatch:
    """A MuJoCo batch for the worlds whose step needs the same bodies. It keeps nothing between steps."""

    def __init__(self, robot: Robot, things: list[Thing], size: int, threads: int) -> None:
        model = models.build(robot, things)
        self.batch = batch = Batch(model, size, threads)
        self.readings = batch.bind("sensordata")
        self.qpos, self.qvel, self.ctrl, self.warmstart = map(batch.bind, ("qpos", "qvel", "ctrl", "qacc_warmstart"))
        self.slots = np.arange(size, dtype=np.int32)
        self.leads = batch.bind("mocap_pos") if any(thing.mobility == TOWED for thing in things) else None
        loose = sum(thing.mobility != FIXED for thing in things)
        fields = ("QPOS", "QVEL", "WARMSTART", "CTRL", "MOCAP_POS", "MOCAP_QUAT")
        bits = [int(getattr(mujoco.mjtState, f"mjSTATE_{field}")) for field in fields]
        starts = [mujoco.mj_stateSize(model, int(mujoco.mjtState.mjSTATE_INTEGRATION) & bit - 1) for bit in bits]
        self.taps = models.taps(model, model.nsensor - 2 - len(things))
        sizes = (model.nq - 7 * loose, model.nv - 6 * loose, model.nu, model.nsensordata - 7 - len(things))
        self.columns = np.array([(*starts, *sizes)], islands.COLUMNS)


class Physics:
    """A task has at most one kind of free or towed thing, and it comes last."""

    def __init__(
        self, robot: Robot, arena: TaskLayout, table: np.ndarray, capacity: int, size: int, threads: int
    ) -> None:
        self.robot, self.table, self.size, self.threads = robot, table, size, threads
        self.seconds = SUBSTEPS * robot.clock.timestep
        self.fixed = [thing for thing in arena.things for _ in range(thing.count) if thing.mobility == FIXED]
        self.loose = last = [arena.goal, *arena.things][-1]
        self.orbit = np.zeros(1, models.ORBIT)
        self.extend_orbit(arena.horizon)
        if last.mobility == FREE:
            table["height"][-last.count :] = models.resting_height(last, robot.clock)
        self.plans = np.zeros(size, plan_type(capacity))
        self.members = np.zeros((2 * last.count + 2, size), np.int64)
        self.counts = np.zeros(len(self.members), np.int64)
        self.groups = {0: ContactBatch(robot, [], max(size, 256), threads)}  # roomy, since `place` may have many poses
        self.model = model = self.groups[0].batch.model  # of the robot alone
        self.sensors, self.limits = len(self.groups[0].taps), model.actuator_ctrlrange[:, 1]
        is_cube = last.mobility == FREE and last.parts == (("box", (last.size[0],) * 3, (0, 0, 0)),)
        coasts, limits = is_cube and robot.clock.integrator == EULER, np.resize(self.limits, MOST_MOTORS)
        rules = (arena.rule, self.sensors, arena.sight, robot.clock.timestep, robot.fallen, limits, True, coasts)
        self.rules = np.array([rules], stepping.RULES)
        spaces = [(robot.workspace(model), cubes.workspace(last.size[0])) for _ in range(threads)]
        self.decide = shared(stepping.stepper(robot.glide, robot.separation), spaces)

    def extend_orbit(self, tick: int) -> None:
        if self.loose.mobility == TOWED and tick >= len(self.orbit):
            self.orbit = models.orbit(self.loose, self.robot.clock, tick + tick // 8)

    def group(self, key: int) -> ContactBatch:
        if key not in self.groups:
            things = [self.loose] * (key // 2) + self.fixed * (key % 2)
            self.groups[key] = ContactBatch(self.robot, things, self.size, self.threads)
        return self.groups[key]

    def place(self, worlds: np.ndarray, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Put robots in a state, and read their sensors with the motors off and nothing touched."""
        group = self.groups[0]
        batch = group.batch
        worlds["qpos"][ids, : qpos.shape[1]], worlds["qvel"][ids, : qvel.shape[1]] = qpos, qvel
        for start in range(0, len(ids), batch.nsim):
            part = slice(start, start + batch.nsim)
            count = len(ids[part])
            group.qpos[:count], group.qvel[:count] = qpos[part], qvel[part]
            group.ctrl[:count] = group.warmstart[:count] = 0
            batch.forward(group.slots[:count])
            islands.read_all(worlds, ids[part], group.taps, group.columns, group.readings)

    def step(self, worlds: np.ndarray, ids: np.ndarray, actions: np.ndarray, repeat: int, *results: object) -> None:
        """Hold the actions in `ids`. `results` are the arguments of `stepping.stepper`'s kernel, from `age` on."""
        actions = np.array(actions, np.float64, order="C")  # any other kind of array would be compiled for anew
        if actions.shape != (shape := (self.size, len(self.limits))):
            raise FlipsafeError(f"Actions must have the shape {shape}, not {actions.shape}.")
        if self.loose.mobility == TOWED:
            self.extend_orbit(int(worlds["tick"].max()) + repeat)
        waiting, share = np.zeros(self.size, bool), -(-self.robot.share // repeat)
        arrays = (worlds, self.table, self.plans, self.orbit, self.rules, actions, *results, waiting)
        while count := self.decide(ids, *arrays, share=share):
            if count < 0:
                raise FlipsafeError("An action is NaN.")
            ids, share = waiting.nonzero()[0], min(share, 48)  # amid contacts, every step is more work
            if all(self.simulate(worlds, ids, slack) for slack in SLACKS):
                raise FlipsafeError("The simulation diverged.")

    def simulate(self, worlds: np.ndarray, ids: np.ndarray, slack: float) -> int:
        """Give MuJoCo the steps not yet done. Returns how many must be taken again."""
        table, orbit, plans = self.table, self.orbit, self.plans
        hopeful = self.robot.glide is never and slack == SLACKS[0]
        islands.sort(worlds, table, ids, plans, self.seconds, slack, hopeful, self.members, self.counts)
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
            results = group.taps, group.columns, batch.state, group.readings
            remaining += islands.store(worlds, table, members, plans, hopeful, *results)
        return remaining
