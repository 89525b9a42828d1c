"""The CPU time of `flipsafe compare` on 1,000 runs: python benchmarks/compare.py RUN [OUT]

RUN is a finished training. Its copies are relabelled as 20 tasks, 10 learning rates and 5 seeds.
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import yaml

from flipsafe.envs.catalog import NATIVE

run, rng = Path(sys.argv[1]), np.random.default_rng(0)
config = yaml.safe_load((run / "config.yaml").read_bytes())
evaluation = json.loads((run / "evaluation.json").read_bytes())
with tempfile.TemporaryDirectory() as root:
    for task, rate, seed in product(list(NATIVE)[:20], range(1, 11), range(5)):
        copy = Path(root, f"algo.lr={rate / 1000},env={task},seed={seed}")
        copy.mkdir()
        config["env"]["id"], config["algo"]["lr"], config["seed"] = task, rate / 1000, seed
        evaluation["task"], evaluation["return"]["mean"] = task, rng.normal(20, 3)
        (copy / "config.yaml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))
        (copy / "evaluation.json").write_text(json.dumps(evaluation))
        for name in ("metrics.csv", "finished.json"):
            shutil.copy(run / name, copy)
    line = [sys.executable, "-m", "flipsafe", "compare", f"runs={root}", *(f"out={out}" for out in sys.argv[2:])]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
rows = len((run / "metrics.csv").read_bytes().splitlines()) - 1
print(f"1,000 runs with {rows} rows of metrics each: {used.ru_utime + used.ru_stime:.1f} s of CPU")
