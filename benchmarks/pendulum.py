"""The pendulum's safe set: by dynamic programming, and as algo=assured learns it.

python benchmarks/pendulum.py docs/images/pendulum.png
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from flipsafe import Assured, BarrierConfig, Chance
from flipsafe.envs.examples import pendulum

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from training import learn

UPDATES = 400
angle, speed, exact = pendulum.safe_set(161)
obs = (np.stack([angle, speed], -1) / pendulum.SCALE).reshape(-1, 2).astype(np.float32)


def learnt(caution):
    env = pendulum.PendulumFromAnywhere(64, np.random.SeedSequence(0))
    policy = learn(env, Assured(), Chance(0), UPDATES, 32, BarrierConfig(caution=caution))[0].policy()
    return (policy.barrier.danger(obs)[:, 0].min(1) <= policy.threshold).reshape(exact.shape)


panels = {"Dynamic programming": exact, "Learnt, defaults": learnt(None), "Learnt, shield.caution=0.1": learnt(0.1)}
figure = Figure(figsize=(10, 3.4), layout="constrained")
for axes, (title, safe) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
    axes.pcolormesh(np.degrees(angle), speed, safe, cmap=ListedColormap(["#f3d9d4", "#7fb6a4"]))
    axes.contour(np.degrees(angle), speed, exact, [0.5], colors="black", linewidths=0.8)
    axes.set(title=title, xlabel="angle from upright (degrees)")
    found, wrong = (safe & exact).sum() / exact.sum(), (safe & ~exact).sum() / safe.sum()
    print(f"{title}: {found:.1%} of the safe set found; {wrong:.1%} of what it calls safe is not")
figure.axes[0].set_ylabel("angular speed (rad/s)")
figure.savefig(sys.argv[1], dpi=100)
