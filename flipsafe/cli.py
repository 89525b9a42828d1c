"""The command line: each command is a Hydra app around one job."""

import hashlib
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from flipsafe.conf import store
from flipsafe.conf.parsing import explain, typed
from flipsafe.conf.schema import COMMANDS, DEFAULT_TASK
from flipsafe.envs.catalog import BUILT_IN
from flipsafe.errors import FlipsafeError, Interrupted, unknown
from flipsafe.jobs.defaults import thread_count

USAGE = """usage: flipsafe COMMAND [key=value ...]

  train      train one policy within a risk limit
  evaluate   measure saved policies on fresh episodes
  flip       train at several risk levels, mix two policies and certify the mixture
  export     write a policy as ONNX
  parity     check a native task against the official simulator
  tabular    run the tabular experiments on almost-sure constraints

`flipsafe COMMAND --help` lists a command's keys."""

PATH_KEYS = ("out", "checkpoint", "candidates", "init", "env.python")
LONGEST_NAME = 120  # characters, of a sweep's folder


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
    sweeping = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(sys.argv))
    sys.argv[1:] = [_quote_paths(argument, sweeping) for argument in sys.argv[1:]]
    # A launcher's workers have another sys.argv, so the overrides travel with this function.
    overrides = [argument for argument in sys.argv[1:] if re.match(r"[+~\w][\w.+/@]*=", argument)]

    def app(composed: DictConfig) -> None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            _run_sweep_job(command, composed, overrides)
        else:
            with _short_errors(command):
                _run_job(command, typed(composed, COMMANDS[command]))

    # Hydra's help copies every stored config 70 times, so it gets only the tasks that it may need.
    helping = {"-h", "--help"} & set(sys.argv)
    store.register(command, [t for t in BUILT_IN if not helping or t == DEFAULT_TASK or f"env={t}" in sys.argv])
    # Makes Hydra raise its errors, which it would otherwise print at length.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with _short_errors(command):
        hydra.main("pkg://flipsafe.conf", command, version_base="1.3")(app)()


@contextmanager
def _short_errors(command: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        if plugin := re.search("hydra/launcher/(joblib|submitit)", str(getattr(error, "missing_cfg_file", ""))):
            sys.exit(f"Error: This launcher needs its plugin: pip install hydra-{plugin[1]}-launcher.")
        sys.exit(f"Error: {explain(error, COMMANDS[command])}")
    except (FlipsafeError, OSError) as error:
        sys.exit(f"Error: {error}")
    except Failed:
        sys.exit(1)
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        sys.exit(128 + (stop.signal if isinstance(stop, Interrupted) else 2))
    except Exception as error:
        if not type(error).__module__.startswith(("joblib.", "submitit.")):
            raise
        cause = str(error).strip().partition("\n")[0]
        sys.exit(f"Error: A job of the sweep died. The same command resumes it. {cause}")


def _run_job(command: str, config: Any) -> None:
    result = getattr(import_module(f"flipsafe.jobs.{command}"), command)(config)
    if not getattr(result, "succeeded", True):
        raise Failed


def _run_sweep_job(command: str, composed: DictConfig, overrides: list[str]) -> None:
    """Run one job of `-m` in a folder of its own, on its share of the cores."""
    runtime = HydraConfig.get()
    swept = _swept(runtime, overrides)
    own = sorted(override for override in runtime.overrides.task if override.partition("=")[0].lstrip("+") in swept)
    try:
        with _short_errors(command):
            config = typed(composed, COMMANDS[command])
            if getattr(config, "out", None) and not OmegaConf.is_interpolation(composed, "out"):
                config.out = str(Path(config.out, _folder_name([o for o in own if not o.startswith("out=")])))
            if getattr(config, "threads", 0) is None:
                config.threads = _share(runtime.launcher, math.prod(swept.values()), thread_count(config))
            _run_job(command, config)
    except SystemExit as end:
        # Hydra goes on to the other jobs after an exception but not after an exit, and reports only the first.
        if isinstance(end.code, str):
            message = f"{' '.join(own) or command}: {end.code.removeprefix('Error: ')}"
            print(f"Failed: {message}", file=sys.stderr)
            raise FlipsafeError(message) from None
        if end.code == 1:
            raise Failed from None
        raise


def _swept(runtime: Any, overrides: list[str]) -> dict[str, int]:
    """How many values each swept key takes, on the command line or in a config's hydra.sweeper.params."""
    listed = [f"{key}={values}" for key, values in (runtime.sweeper.get("params") or {}).items()]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    last = {override.get_key_element().lstrip("+"): override for override in parser.parse_overrides(listed + overrides)}
    return {
        key: sum(1 for _ in override.sweep_iterator()) if override.is_discrete_sweep() else 1
        for key, override in last.items()
        if override.is_sweep_override()
    }


def _folder_name(overrides: list[str]) -> str:
    """Such as algo=cpo,seed=1. A name that had to be altered gets a digest, so that no two jobs share it."""
    text = ",".join(overrides)
    name = re.sub(r"[^\w.,=+-]+", "_", text, flags=re.ASCII)[:LONGEST_NAME]
    return name if name == text else f"{name}-{hashlib.sha256(os.fsencode(text)).hexdigest()[:6]}"


def _share(launcher: Any, jobs: int, cores: int) -> int:
    """The threads of each job, given how many of the `jobs` the launcher runs at once on these `cores`."""
    match launcher["_target_"].rpartition(".")[2]:
        case "JoblibLauncher":
            workers = launcher.n_jobs if launcher.n_jobs > 0 else cores + 1 + launcher.n_jobs
            return max(cores // max(min(workers, jobs), 1), 1)
        case "LocalLauncher":
            return launcher.cpus_per_task or max(cores // jobs, 1)
        case "SlurmLauncher":
            return launcher.cpus_per_task or 1
    return cores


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
