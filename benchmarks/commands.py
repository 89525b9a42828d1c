"""Times whole flipsafe commands, of this checkout and of another beside it."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def environment(checkout):
    """In which Python imports that checkout's flipsafe, and keeps its bytecode as an installed package does."""
    paths = [str(checkout), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONDONTWRITEBYTECODE": ""}


def timed(*arguments, cwd=None, checkout=ROOT):
    """Seconds, peak memory in MB, and the output."""
    command, started = [sys.executable, "-P", "-m", "flipsafe", *arguments], time.perf_counter()
    with subprocess.Popen(command, cwd=cwd, env=environment(checkout), stdout=subprocess.PIPE) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"flipsafe {' '.join(arguments)} failed:\n{output}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output


@contextmanager
def going_on():
    """After a row whose command failed, such as a flip with no certificate."""
    try:
        yield
    except SystemExit as failure:
        print(failure, file=sys.stderr)


def options(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", type=lambda path: Path(path).resolve(), help="another checkout, to time beside")
    parser.add_argument("--large", action="store_true", help="the long rows, in place of the short ones")
    parser.add_argument("--only", default="", metavar="WORD", help="the rows that have this word")
    return parser


def print_header(against):
    names = ["What", "Time", "Peak memory", *(["Other's time", "Other's memory", "Ratio of times"] if against else [])]
    print(f"| {' | '.join(names)} |\n|---{'|--:' * (len(names) - 1)}|")


def print_row(name, timings, unit="s"):
    """`timings` has a time and a memory or None: this checkout's, and then perhaps the other's."""
    cells = [
        cell for taken, memory in timings for cell in (f"{taken:.3g} {unit}", f"{memory:.0f} MB" if memory else "")
    ]
    ratio = [f"{timings[0][0] / timings[1][0]:.2f}"] if len(timings) > 1 else []
    print(f"| {' | '.join([name, *cells, *ratio])} |", flush=True)
