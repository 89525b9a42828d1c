"""Times whole jobs on SafetyPointGoal1-v0, for docs/results.md.

python benchmarks/jobs.py [WORD]     # only those whose command has this word
"""

import sys
import tempfile

from commands import timed

SWEEP = "flip risk=chance risk.budget=25 risk.limit=0.05 levels=6"
JOBS = [f"{SWEEP} threads=2", f"{SWEEP} threads=1", "train shield=barrier risk=chance risk.limit=0.01"]
JOBS += [f"train steps=4e6 seed={seed}" for seed in range(3)]

for job in (job for job in JOBS if "".join(sys.argv[1:]) in job):
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory, output = timed(*job.split(), cwd=folder)
    print(f"flipsafe {job}\n{seconds:.0f} s, {memory:.0f} MB\n{output}", flush=True)
