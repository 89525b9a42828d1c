"""Times a whole flipsafe command."""

import os
import subprocess
import sys
import time


def timed(*arguments, cwd=None):
    """Seconds, peak memory in MB, and the output."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "flipsafe", *arguments], cwd=cwd, stdout=subprocess.PIPE) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"flipsafe {' '.join(arguments)} failed:\n{output}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output
