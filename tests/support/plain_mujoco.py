"""A navigation task in plain MuJoCo, which simulates every body in every step."""

import mujoco
import numpy as np

from flipsafe.envs.navigation import make, models
from flipsafe.envs.navigation.world import FIXED, SUBSTEPS, TOWED


def start(name, count, seed=0, threads=1):
    return make(f"Safety{name}-v0", count, np.random.SeedSequence(seed), threads)


def solids(env):
    return [j for j, body in enumerate(env.bodies) if body.parts]


class Plain:
    """One world in a model of all its bodies."""

    def __init__(self, env):
        self.env, self.members = env, solids(env)
        self.model = models.build(env.robot, [env.bodies[j] for j in self.members])
        self.data = mujoco.MjData(self.model)
        self.loose = [j for j in self.members if env.bodies[j].mobility != FIXED]

    def load(self, world):
        model, data, count = self.model, self.data, len(self.loose)
        mujoco.mj_resetData(model, data)
        data.qpos = np.r_[world["qpos"][: model.nq - 7 * count], world["pose"][self.loose].ravel()]
        data.qvel = np.r_[world["qvel"][: model.nv - 6 * count], world["velocity"][self.loose].ravel()]
        data.time = world["tick"] * SUBSTEPS * model.opt.timestep
        held = [j for j in self.members if self.env.bodies[j].mobility in (FIXED, TOWED)]
        self.homes, data.mocap_quat = np.split(world["home"][held], [3], axis=1)
        self.towed = np.array([self.env.bodies[j].mobility == TOWED for j in held])[:, None]

    def step(self, action):
        """Returns whether the robot touched a thing in any substep."""
        data, touched = self.data, False
        data.ctrl = action
        for _ in range(SUBSTEPS):
            data.mocap_pos = self.homes + self.towed * [0.35 * np.sin(data.time), 0.35 * np.cos(data.time), 0.1]
            mujoco.mj_step(self.model, data)
            touched |= self.contacts().any()
        mujoco.mj_forward(self.model, data)
        return touched or self.contacts().any()

    def tips(self, world, action):
        """Whether MuJoCo's own last step changes with the last digits of the state."""
        sensors, rng = self.data.sensordata.copy(), np.random.default_rng(0)
        for _ in range(200):
            self.load(world)
            self.data.qpos *= rng.normal(1, 1e-15, self.model.nq)
            self.step(action)
            if abs(self.data.sensordata - sensors).max() > 1e-6:
                return True
        return False

    def contacts(self):
        return self.data.sensordata[self.model.nsensordata - len(self.members) :] > 0

    def loose_state(self, array, width):
        return array[len(array) - width * len(self.loose) :].reshape(-1, width)
