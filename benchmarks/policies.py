"""A briefly trained policy for each native task, for benchmarks/parity.py and benchmarks/envs.py to drive with.

python benchmarks/policies.py runs/policies [ID ...]
"""

import sys
from pathlib import Path

from flipsafe import Cost, EnvConfig, TrainConfig
from flipsafe.envs.parity import IDS
from flipsafe.runner.run import fit, prepare

# By the first word that the id holds: about half a minute each on one core.
STEPS = {
    "PointGoal": 3e6,
    "PointCircle": 2e6,
    "PointButton": 1e6,
    "CarGoal2": 5e5,
    "CarGoal": 1e6,
    "CarCircle": 1e6,
    "CarButton": 3e5,
    "CarPush": 3e5,
    "Humanoid": 2e5,
    "Ant": 2e5,
    "Racecar": 1e5,
    "Doggo": 2e5,
    "": 5e5,
}

if __name__ == "__main__":
    for id in sys.argv[2:] or IDS:
        steps = next(count for word, count in STEPS.items() if word in id)
        # A loose limit, so that the policies meet hazards and speed limits.
        config = TrainConfig(
            env=EnvConfig(id, "native"), risk=Cost(200), steps=steps, threads=1, out=Path(sys.argv[1], id)
        )
        fit(*prepare(config))
        print(id, flush=True)
