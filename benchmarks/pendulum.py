"""The pendulum's safe set: by dynamic programming, and as algo=assured learns it.

python benchmarks/pendulum.py docs/images/pendulum.png
"""

import sys

import numpy as np
import torch
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from flipsafe import Assured, BarrierConfig, Chance
from flipsafe.algos.common.batch import Problem
from flipsafe.envs.examples import pendulum
from flipsafe.runner.learner import build_algorithm
from flipsafe.runner.rollout import Rollout

UPDATES = 400
torch.set_num_threads(1)
threadpool_limits(1)
angle, speed, exact = pendulum.safe_set(161)
obs = (np.stack([angle, speed], -1) / pendulum.SCALE).reshape(-1, 2).astype(np.float32)


def learnt(caution):
    env = pendulum.PendulumFromAnywhere(64, np.random.SeedSequence(0))
    problem = Problem(env.observation_space, env.action_space, Chance(0), horizon=env.horizon)
    algorithm = build_algorithm(problem, Assured(), np.random.default_rng(0), BarrierConfig(caution=caution))
    rollout = Rollout(env, [Chance(0)], np.random.default_rng(1))
    for update in range(UPDATES):
        algorithm.update(rollout.collect(algorithm.policy(), 32), update / UPDATES)
    policy = algorithm.policy()
    return (policy.barrier.danger(obs)[:, 0].min(1) <= policy.threshold).reshape(exact.shape)


panels = {"Dynamic programming": exact, "Learnt, shield.caution=0": learnt(0), "Learnt, defaults": learnt(0.1)}
figure = Figure(figsize=(10, 3.4), layout="constrained")
for axes, (title, safe) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
    axes.pcolormesh(np.degrees(angle), speed, safe, cmap=ListedColormap(["#f3d9d4", "#7fb6a4"]))
    axes.contour(np.degrees(angle), speed, exact, [0.5], colors="black", linewidths=0.8)
    axes.set(title=title, xlabel="angle from upright (degrees)")
    found, wrong = (safe & exact).sum() / exact.sum(), (safe & ~exact).sum() / safe.sum()
    print(f"{title}: {found:.1%} of the safe set found; {wrong:.1%} of what it calls safe is not")
figure.axes[0].set_ylabel("angular speed (rad/s)")
figure.savefig(sys.argv[1], dpi=100)
