# /// script
# requires-python = "==3.10.*"
# dependencies = ["omnisafe==0.5.0", "torch==2.9.1", "numpy<2"]
# ///
"""One epoch of OmniSafe at its defaults: omnisafe_run.py ALGORITHM TASK WORKERS. Prints its own steps/s."""

import csv
import os
import sys
from pathlib import Path

import omnisafe

algorithm, task, workers = sys.argv[1], sys.argv[2], int(sys.argv[3])
folder = Path(f"omnisafe-{workers}")
training = {"total_steps": 20_000, "parallel": workers, "torch_threads": 2 // workers, "vector_env_nums": 1}
try:
    omnisafe.Agent(
        algorithm, task, custom_cfgs={"train_cfgs": training, "logger_cfgs": {"log_dir": str(folder)}}
    ).learn()
finally:
    # With several workers, OmniSafe runs this script again in each, and exits in the first.
    if "RANK" not in os.environ:
        with next(folder.rglob("progress.csv")).open() as file:
            print("steps/s:", next(csv.DictReader(file))["Time/FPS"])
