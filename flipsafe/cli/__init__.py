"""The command line: each command is a Hydra app around one job."""

import os
import re
import sys
from importlib.metadata import version

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from flipsafe.cli.help import HEADERS, KEYS, USAGE
from flipsafe.cli.job import run_job, short_errors
from flipsafe.cli.multirun import run_sweep_job
from flipsafe.conf import store
from flipsafe.conf.parsing import typed
from flipsafe.conf.schema import COMMANDS
from flipsafe.errors import unknown

HELP, SWEEP = {"-h", "--help"}, {"-m", "--multirun", "hydra.mode=MULTIRUN"}
PATH_KEYS = ("out", "checkpoint", "candidates", "init", "env.python")


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if command in HELP:
        print(USAGE)
    elif command == "--version":
        print(version("flipsafe"))
    elif command in COMMANDS:
        run(command)
    else:
        sys.exit(f"Error: {unknown('command', command, COMMANDS)}")


def run(command: str) -> None:
    """Run a command on `sys.argv`. Bad input ends with one line and a non-zero status."""
    if HELP & set(sys.argv):
        # Hydra's own help takes most of a second, to list config groups that this one does not show.
        print(HEADERS[command], KEYS, sep="\n\n")
        sys.argv[1:] = [*(argument for argument in sys.argv[1:] if argument not in HELP | SWEEP), "--cfg", "job"]
    sweeping = bool(SWEEP & set(sys.argv))
    sys.argv[1:] = [_quote_paths(argument, sweeping) for argument in sys.argv[1:]]
    # A launcher's workers have another sys.argv, so the overrides travel with this function.
    overrides = [argument for argument in sys.argv[1:] if re.match(r"[+~\w][\w.+/@]*=", argument)]
    # Hydra refuses overrides on both sides of a flag.
    sys.argv[1:] = sorted(sys.argv[1:], key=overrides.__contains__)

    def app(composed: DictConfig) -> None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            run_sweep_job(command, composed, overrides)
        else:
            with short_errors(command):
                run_job(command, typed(composed, COMMANDS[command]))

    store.register(command)
    # Makes Hydra raise its errors, which it would otherwise print at length.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with short_errors(command):
        hydra.main("pkg://flipsafe.conf", command, version_base="1.3")(app)()


def _quote_paths(argument: str, sweeping: bool) -> str:
    """Quote paths for Hydra, whose grammar takes no accents or brackets, and reads 2024.10 as a number."""
    key, _, value = argument.partition("=")
    if key not in PATH_KEYS or value in ("", "null", "[]") or value.lstrip("[")[0] in "'\"" or "${" in value:
        return argument

    def quoted(text: str) -> str:
        return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), text) + "'"

    if value.startswith("[") and value.endswith("]"):
        return f"{key}=[{','.join(quoted(part.strip()) for part in value[1:-1].split(','))}]"
    return f"{key}={','.join(map(quoted, value.split(',') if sweeping else [value]))}"
