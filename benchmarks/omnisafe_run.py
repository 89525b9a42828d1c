# /// script
# requires-python = "==3.10.*"
# dependencies = ["omnisafe==0.5.0", "torch==2.9.1", "numpy<2"]
# ///
"""One epoch of OmniSafe at its defaults: omnisafe_run.py ALGORITHM TASK PROCESSES ENVS_EACH THREADS_EACH."""

import os
import sys
from pathlib import Path

import omnisafe

if __name__ == "__main__":
    # OmniSafe starts its processes with the torchrun that it finds on the path.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    workers = dict(zip(("parallel", "vector_env_nums", "torch_threads"), map(int, sys.argv[3:]), strict=True))
    # SAC's epochs have 2,000 steps, and it learns only after the first 10,000.
    steps = 14_000 if sys.argv[1] == "SACLag" else 20_000
    omnisafe.Agent(sys.argv[1], sys.argv[2], custom_cfgs={"train_cfgs": {"total_steps": steps, **workers}}).learn()
