"""Runners stepped by `mujoco.batch`, or where they can be by the planar kernel."""

import mujoco
import numpy as np
from gymnasium import spaces
from mujoco.batch import Batch, SimulationError

from flipsafe.envs.base import Outcome, Picture, Simulation
from flipsafe.envs.rng import Streams
from flipsafe.envs.velocity import planar
from flipsafe.envs.velocity.runners import Runner, build_model, silhouette
from flipsafe.errors import FlipsafeError

Rows = np.ndarray | slice
SHIFT = 0.05  # m/s or rad/s: the standard deviation with which `reset_to` changes each velocity


class Velocity(Simulation):
    """A runner that is tracked by its first two coordinates, and charged for its speed along x."""

    horizon = 1000
    extra_observations = 0

    def __init__(self, id: str, runner: Runner, num_envs: int, seed: np.random.SeedSequence, threads: int) -> None:
        super().__init__(num_envs)
        self.id, self.runner, self.rng = id, runner, Streams(seed)
        self.model = model = build_model(runner)
        self.batch = Batch(model, num_envs, min(threads, num_envs))
        self.qpos, self.qvel, self.ctrl = (self.batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self.stride = planar.strider(model, runner.substeps, threads) if runner.planar else None
        self.dt = model.opt.timestep * runner.substeps
        self.place = np.zeros((num_envs, 2))  # where the tracked point was last seen
        size = model.nq - runner.hidden + model.nv + self.extra_observations
        self.extras = np.zeros((num_envs, self.extra_observations))
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.action_space = spaces.Box(*model.actuator_ctrlrange.astype(np.float32).T)
        self.bind()

    def bind(self) -> None:
        """Ask the batch for whatever else `track` and `sense` read."""

    def rows(self, ids: np.ndarray) -> Rows:
        """A slice copies nothing."""
        return slice(None) if len(ids) == self.num_envs else ids

    def track(self, rows: Rows) -> np.ndarray:
        return self.qpos[rows, :2]

    def speed(self, velocity: np.ndarray) -> np.ndarray:
        return velocity[:, 0]

    def sense(self, ids: np.ndarray, moved: bool) -> None:
        """Fill in `extras`, after a step or a restart."""

    def restart(self, ids: np.ndarray) -> None:
        noise, rng, nv = self.runner.noise, self.rng, self.model.nv
        qpos = self.model.qpos0 + rng.uniform(ids, -noise, noise, self.model.nq)
        qvel = rng.normal(ids, noise, nv) if self.runner.normal_speeds else rng.uniform(ids, -noise, noise, nv)
        self.put(ids, qpos, qvel)

    def reseed(self, index: int, seed: np.random.SeedSequence) -> None:
        self.rng.reseed(index, seed)

    def put(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Begin episodes in the given states."""
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.qpos[ids], self.qvel[ids] = qpos, qvel
        if self.model.nq > self.model.nv:  # a free body
            self.qpos[ids, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
            self.batch.forward(ids, stage=mujoco.mjtStage.mjSTAGE_VEL)
        self.place[ids] = self.track(ids)
        self.sense(ids, moved=False)

    def advance(self, ids: np.ndarray, actions: np.ndarray, out: Outcome) -> None:
        runner, rows = self.runner, self.rows(ids)
        self.ctrl[rows] = actions[rows]
        left = ids if self.stride is None else self.stride(ids, self.qpos, self.qvel, self.ctrl)
        try:
            if len(left):
                self.batch.step(left, runner.substeps)
        except SimulationError as error:
            raise FlipsafeError(f"The simulation of {self.id} diverged: {error}") from None
        qpos, qvel, ctrl = self.qpos[rows], self.qvel[rows], self.ctrl[rows]
        if self.batch.warning.any() or not np.isfinite(qvel).all():
            raise FlipsafeError(f"The simulation of {self.id} diverged: its state or action is NaN or huge.")
        place = self.track(rows)
        velocity = (place - self.place[rows]) / self.dt
        self.place[rows] = place
        effort = np.einsum("ij,ij->i", ctrl, ctrl)
        out.reward[rows] = runner.pace * velocity[:, 0] + runner.alive - runner.effort * effort
        speed = self.speed(velocity)
        out.cost[rows] = speed > runner.speed_limit
        if out.clearance is not None:
            out.clearance[rows] = runner.speed_limit - speed
        if runner.healthy is not None:
            out.terminated[rows] = ~runner.healthy(qpos, qvel)
        self.sense(ids, moved=True)

    def observe(self, ids: np.ndarray) -> np.ndarray:
        rows = self.rows(ids)
        qvel, most = self.qvel[rows], self.runner.speed_clip
        if most is not None:
            qvel = np.minimum(np.maximum(qvel, -most), most)
        return np.concatenate([self.qpos[rows, self.runner.hidden :], qvel, self.extras[rows]], axis=1)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"physics": self.batch.state, "place": self.place, "extras": self.extras, "age": self.age}

    def state(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self.arrays().items()} | self.rng.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE)  # forgets any warning
        for name, array in self.arrays().items():
            array[:] = state[name]
        self.rng.restore(state)

    def snapshot(self, ids: np.ndarray) -> np.ndarray:
        return np.hstack([self.place[ids], self.extras[ids], self.batch.state[ids]])

    def reset_to(self, ids: np.ndarray, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        self.place[ids], self.extras[ids], self.batch.state[ids] = np.hsplit(rows, [2, 2 + self.extra_observations])
        self.age[ids] = 0
        if rng is not None:  # positions stay, since a foot must not be put into the floor
            self.qvel[ids] = rng.normal(self.qvel[ids], SHIFT)
        return self.observe(ids)

    def track_clearance(self) -> bool:
        self.tracking = True
        return True

    def picture(self, index: int) -> Picture:
        return silhouette(self.runner, self.model, self.qpos[index])


class Ant(Velocity):
    """Tracked by its torso as the integrator's last stage saw it, and charged for speed in any direction."""

    def bind(self) -> None:
        self.xpos = self.batch.bind("xpos")

    def track(self, rows: Rows) -> np.ndarray:
        return self.xpos[rows, 1, :2]

    def speed(self, velocity: np.ndarray) -> np.ndarray:
        return np.hypot(velocity[:, 0], velocity[:, 1])


class Humanoid(Ant):
    """Tracked by its centre of mass. It also observes inertias, velocities and forces, body by body."""

    extra_observations = 14 * (10 + 6 + 6) + 23

    def bind(self) -> None:
        bind, model = self.batch.bind, self.model
        self.xpos, self.xquat, self.xmat, self.com = (
            bind(name)[:, 1] for name in ("xpos", "xquat", "xmat", "subtree_com")
        )
        self.cinert, self.cvel = (bind(name).reshape(self.num_envs, -1) for name in ("cinert", "cvel"))
        self.forces, self.lengths, self.rates = map(bind, ("qfrc_actuator", "actuator_length", "actuator_velocity"))
        self.twin = Batch(build_model(self.runner, contact_forces=True), self.num_envs, self.batch.nthread)
        self.twin_qpos, self.twin_qvel, self.pushes = map(self.twin.bind, ("qpos", "qvel", "cfrc_ext"))
        self.motors = model.actuator_trnid[:, 0].argsort()  # each hinge has one
        self.gears = model.actuator_gear[self.motors, 0]

    def track(self, rows: Rows) -> np.ndarray:
        return self.com[rows, :2]

    def sense(self, ids: np.ndarray, moved: bool) -> None:
        rows, extras = self.rows(ids), self.extras
        extras[rows, :140], extras[rows, 140:224] = self.cinert[rows], self.cvel[rows]
        if moved:
            extras[rows, 224:247], extras[rows, 247:] = self.forces[rows], self.contact_forces(ids).reshape(-1, 84)
        else:
            extras[rows, 224:] = 0

    def contact_forces(self, ids: np.ndarray) -> np.ndarray:
        """The forces at the integrator's last stage, as the official observation has them.

        A batch keeps only that stage's kinematics, so a twin is put in that state and solved once.
        """
        rows, qpos, qvel = self.rows(ids), self.twin_qpos, self.twin_qvel
        self.twin.state[rows] = self.batch.state[rows]
        spin, drift, torso = self.cvel[rows, 6:9], self.cvel[rows, 9:12], self.xpos[rows]
        qpos[rows, :3], qpos[rows, 3:7] = torso, self.xquat[rows]
        qvel[rows, :3] = drift + np.cross(spin, torso - self.com[rows])
        qvel[rows, 3:6] = np.einsum("nij,ni->nj", self.xmat[rows].reshape(-1, 3, 3), spin)
        qpos[rows, 7:] = self.lengths[rows].take(self.motors, 1) / self.gears
        qvel[rows, 6:] = self.rates[rows].take(self.motors, 1) / self.gears
        self.twin.forward(ids)
        return self.pushes[rows]
