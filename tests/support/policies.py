"""Hand-made policies and evaluations."""

import numpy as np
from gymnasium import spaces

from flipsafe.policies.neural import Mlp, NeuralPolicy, Normaliser
from flipsafe.risk.evaluation import Evaluation


def constant_policy(action, obs_size=1, repeat=1, log_std=-20.0):
    """A Gaussian policy over [-1, 1] that ignores what it sees."""
    action = np.atleast_1d(np.float32(action))
    normaliser = Normaliser(np.arange(obs_size), 0, np.zeros(obs_size, "f"), np.ones(obs_size, "f"))
    network = Mlp([np.zeros((obs_size, len(action)), "f")], [action])
    box = spaces.Box(-1, 1, action.shape)
    return NeuralPolicy(spaces.Box(0, 1, (obs_size,)), box, repeat, normaliser, network, np.full_like(action, log_std))


def evaluation_of(risk, returns, charges, exposure=None):
    columns = {"return": np.asarray(returns, float), risk.column: np.asarray(charges, float)}
    if exposure is not None:
        columns[risk.exposure_column] = np.asarray(exposure, float)
    return Evaluation(columns, [risk])
