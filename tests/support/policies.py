"""Hand-made policies and evaluations, and a task to judge them on."""

import gymnasium
import numpy as np
from gymnasium import spaces

from flipsafe.policies.networks import Mlp
from flipsafe.policies.neural import NeuralPolicy, Normaliser
from flipsafe.risk.evaluation import Evaluation
from flipsafe.risk.measures import Extent

LIKE_POINT = Extent(steps=1000, cost=1000)


def constant_policy(action, obs_size=1, repeat=1, log_std=-20.0):
    """A Gaussian policy over [-1, 1] that ignores what it sees."""
    action = np.atleast_1d(np.float32(action))
    normaliser = Normaliser(np.arange(obs_size), 0, np.zeros(obs_size, "f"), np.ones(obs_size, "f"))
    network = Mlp([np.zeros((obs_size, len(action)), "f")], [action])
    box = spaces.Box(-1, 1, action.shape)
    return NeuralPolicy(spaces.Box(0, 1, (obs_size,)), box, repeat, normaliser, network, np.full_like(action, log_std))


def evaluation_of(risk, returns, charges, exposure=None, extent=LIKE_POINT):
    columns = {"return": np.asarray(returns, float), risk.column: np.asarray(charges, float)}
    columns["length"] = np.full(len(charges), 1000.0)
    if risk.exposure_column:
        columns[risk.exposure_column] = np.asarray(exposure, float)
    return Evaluation(columns, [risk], extent=extent)


class Roads(gymnasium.Env):
    """One choice: stay, or earn 1 on the muddy road or on the icy one. Each road costs `toll`, under its own name."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(3)

    def __init__(self, toll=1.0):
        self.toll = toll

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        mud, ice = self.toll * (action == 1), self.toll * (action == 2)
        info = {"cost": mud + ice, "cost_mud": mud, "cost_ice": ice}
        return np.zeros(1, np.float32), float(action > 0), True, False, info
