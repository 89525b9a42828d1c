"""Your own environment: a cart that is paid to speed along a corridor with an icy stretch.

cd examples && flipsafe train env=gym env.id=corridor:Corridor-v0 risk.limit=2 steps=1_000_000
"""

import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    """The action is the throttle. Each step on the ice at more than half speed costs 1."""

    # A bound on the mean cost needs this. The ice is 0.3 long, and a step that costs moves more than 0.015.
    max_episode_cost = 20

    def __init__(self):
        self.observation_space = gymnasium.spaces.Box(0.0, 1.0, (2,))  # position, speed
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed = self.np_random.uniform(0, 0.1), 0.0
        if options and "restart_state" in options:
            self.position, self.speed = options["restart_state"]
        return self.observe(), {}

    def step(self, action):
        self.speed = min(max(self.speed + 0.2 * float(action[0]), 0.0), 1.0)
        self.position = min(self.position + 0.03 * self.speed, 1.0)
        cost = float(0.4 < self.position < 0.7 and self.speed > 0.5)
        # Optional, for a barrier: how far the cart is from such a step, in position or in speed.
        clearance = max(0.4 - self.position, self.position - 0.7, 0.5 - self.speed)
        arrived = self.position == 1.0
        reward = 0.3 * self.speed - 0.1
        return self.observe(), reward, arrived, False, {"cost": cost, "clearance": clearance}

    def restart_state(self):
        """Optional, for a barrier: all that `reset` needs to go on from here."""
        return [self.position, self.speed]

    def observe(self):
        return np.array([self.position, self.speed], np.float32)


gymnasium.register("Corridor-v0", entry_point=Corridor, max_episode_steps=100)
