"""The command line: each command is a Hydra app around one job."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from flipsafe.conf import store
from flipsafe.conf.parsing import explain, typed
from flipsafe.conf.schema import COMMANDS, DEFAULT_TASK
from flipsafe.envs.catalog import BUILT_IN
from flipsafe.errors import FlipsafeError, Interrupted, unknown

USAGE = """usage: flipsafe COMMAND [key=value ...]

  train      train one policy within a risk limit
  evaluate   measure saved policies on fresh episodes
  flip       train at several risk levels, mix two policies and certify the mixture
  export     write a policy as ONNX
  parity     check a native task against the official simulator
  tabular    run the tabular experiments on almost-sure constraints

`flipsafe COMMAND --help` lists a command's keys."""

PATH_KEYS = ("out", "checkpoint", "candidates", "init", "env.python")


class Failed(Exception):
    """The job has said why its answer is no; only the exit status is left to give."""


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        print(USAGE)
    elif command == "--version":
        print(version("flipsafe"))
    elif command in COMMANDS:
        run(command)
    else:
        sys.exit(f"Error: {unknown('command', command, COMMANDS)}")


def run(command: str) -> None:
    """Run a command on `sys.argv`. Bad input ends with one line and a non-zero status."""

    sweeping = bool({"-m", "--multirun"} & set(sys.argv))

    def app(composed: DictConfig) -> None:
        # Hydra goes on to a sweep's other jobs after an exception, but not after an exit.
        with nullcontext() if sweeping else _short_errors(command):
            _run_job(command, composed)

    # Hydra's help copies every stored config 70 times, so it gets only the tasks that it may need.
    helping = {"-h", "--help"} & set(sys.argv)
    store.register(command, [t for t in BUILT_IN if not helping or t == DEFAULT_TASK or f"env={t}" in sys.argv])
    sys.argv[1:] = [_quote_paths(argument, sweeping) for argument in sys.argv[1:]]
    # Makes Hydra raise its errors, which it would otherwise print at length.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with _short_errors(command):
        hydra.main("pkg://flipsafe.conf", command, version_base="1.3")(app)()


@contextmanager
def _short_errors(command: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        sys.exit(f"Error: {explain(error, COMMANDS[command])}")
    except (FlipsafeError, OSError) as error:
        sys.exit(f"Error: {error}")
    except Failed:
        sys.exit(1)
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        sys.exit(128 + (stop.signal if isinstance(stop, Interrupted) else 2))


def _run_job(command: str, composed: DictConfig) -> None:
    config: Any = typed(composed, COMMANDS[command])
    runtime = HydraConfig.get()
    if runtime.mode == RunMode.MULTIRUN and getattr(config, "out", None) and (own := _sweep_folder(runtime)):
        config.out = str(Path(config.out, own))
    result = getattr(import_module(f"flipsafe.jobs.{command}"), command)(config)
    if not getattr(result, "succeeded", True):
        raise Failed


def _sweep_folder(runtime: Any) -> str:
    """A folder under `out` for one job of a sweep, unless `out` already differs between the jobs."""
    overrides = [override for override in runtime.overrides.task if not override.startswith("out=")]
    (out,) = [override for override in runtime.overrides.task if override.startswith("out=")] or [""]
    if "${" in out or (out and not any(argument.startswith("out=") and "," not in argument for argument in sys.argv)):
        return ""
    return re.sub(r"[^\w.,=+-]+", "_", ",".join(o for o in overrides if o not in sys.argv))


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
