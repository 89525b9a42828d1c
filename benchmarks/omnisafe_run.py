# /// script
# requires-python = "==3.10.*"
# dependencies = ["omnisafe==0.5.0", "torch==2.9.1", "numpy<2"]
# ///
"""One epoch of OmniSafe at its defaults, in one process on two threads: omnisafe_run.py ALGORITHM TASK."""

import csv
import sys
from pathlib import Path

import omnisafe

settings = {"train_cfgs": {"total_steps": 20_000, "torch_threads": 2}, "logger_cfgs": {"log_dir": "omnisafe"}}
omnisafe.Agent(sys.argv[1], sys.argv[2], custom_cfgs=settings).learn()
with next(Path("omnisafe").rglob("progress.csv")).open() as file:
    print("steps/s:", next(csv.DictReader(file))["Time/FPS"])
