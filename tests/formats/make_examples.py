"""Writes examples of today's file format, for test_formats.py. Run it until that format is released, and never after.

python tests/formats/make_examples.py
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np

import flipsafe
from flipsafe import CPO, GRU, MLP, Assured, BarrierConfig, Chance, Cost, EnvConfig, PPOLag, SACLag, TrainConfig
from flipsafe.policies.mixture import Mixture
from flipsafe.storage.archive import VERSION
from flipsafe.storage.checkpoint import Checkpoint

SIZES = {"steps": 400, "rollout": 16, "episodes": 2, "checkpoints": 0, "threads": 1}
PLANNING = EnvConfig("Planning2D-v0", num_envs=4)
# One for each kind of learner, policy and simulator that saves something of its own.
RUNS = {
    "point": {
        "env": EnvConfig(num_envs=2, hazards=4),
        "algo": PPOLag(hidden=[4]),
        "risk": Chance(0.5, 1),
        "shield": BarrierConfig(hidden=[4], memory=32),
    },
    "hopper": {
        "env": EnvConfig("SafetyHopperVelocity-v1", num_envs=2),
        "algo": PPOLag(hidden=[4]),
        "model": MLP("tanh", layer_norm=True),
    },
    "limits": {"env": EnvConfig(num_envs=2), "algo": CPO(hidden=[4]), "risk": Cost(limits={"hazards": 5})},
    "gru": {"env": PLANNING, "algo": CPO(hidden=[4]), "model": GRU()},
    "sac": {"env": PLANNING, "algo": SACLag(hidden=[4])},
    "assured": {
        "env": EnvConfig("SafePendulum-v0", num_envs=4),
        "algo": Assured(hidden=[4]),
        "shield": BarrierConfig(hidden=[4], memory=32),
    },
}
PICTURES = ("report.html", "plots", "events.out.*", ".lock")  # no later release reads these


def actions(path):
    """Mean actions along a fixed run of observations and costs, under several tosses of a mixture's coin."""
    policy, taken = flipsafe.load(path), []
    for seed in range(4):
        policy.reset(seed, sample=False)
        for step in range(5):
            obs = np.sin(seed + step * np.arange(policy.observation_space.shape[0])) ** 2
            taken.append(policy.act(obs, cost=0.6))
    return np.ravel(taken).tolist()


def main():
    folder = Path(__file__).resolve().parent / f"v{VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)  # so that the files hold no absolute path
    for name, settings in RUNS.items():
        flipsafe.train(TrainConfig(out=name, **settings, **SIZES))
    keys = {"algo": PPOLag(hidden=[4]), "risk": Chance(0.2), "levels": 2, "max_episodes": 30}
    flipsafe.flip(flipsafe.FlipConfig(PLANNING, out="flip", **keys, **SIZES))
    mixture = Mixture([flipsafe.load("gru"), flipsafe.load("sac")], [0.4, 0.6], "step")
    Checkpoint(mixture, "Planning2D-v0", "native", Cost()).save(Path("mixture.safetensors"))

    for path in [path for pattern in PICTURES for path in folder.rglob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    taken = {name: actions(name) for name in [*RUNS, "flip", "mixture.safetensors"]}
    Path("actions.json").write_text(json.dumps(taken) + "\n")


if __name__ == "__main__":
    main()
