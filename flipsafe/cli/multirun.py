"""A sweep with `-m`: its jobs' folders, their shares of the cores, and the comparison at its end."""

import hashlib
import math
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from flipsafe.cli.arguments import Arguments
from flipsafe.cli.job import Failed, job_config, run_job, short_errors
from flipsafe.conf import source
from flipsafe.conf.defaults import thread_count
from flipsafe.conf.schema import CompareConfig
from flipsafe.errors import FlipsafeError

COMPARED = ("train", "flip")  # their sweeps end with `compare`
LONGEST_NAME = 120  # characters, of a sweep's folder


def run_sweep_job(command: str, composed: DictConfig, overrides: list[str]) -> float | None:
    """Run one job of `-m` in a folder of its own, on its share of the cores."""
    runtime = HydraConfig.get()
    swept = _swept(runtime, overrides)
    own = sorted(override for override in runtime.overrides.task if override.partition("=")[0].lstrip("+") in swept)
    # A search runs its trials a few at a time, and wants a score for a flip without a certificate too.
    searching = runtime.sweeper["_target_"].rpartition(".")[2] != "BasicSweeper"
    jobs = runtime.sweeper.get("n_jobs") or math.prod(swept.values())
    folder = None
    try:
        with short_errors(command):
            config = job_config(command, composed)
            if getattr(config, "out", None) and not OmegaConf.is_interpolation(composed, "out"):
                folder = Path(config.out, _folder_name([o for o in own if not o.startswith("out=")]))
                config.out = str(folder)
            if getattr(config, "threads", 0) is None:
                config.threads = _share(runtime.launcher, jobs, thread_count(config))
            function = "train_once" if command == "train" and not searching else None
            return run_job(command, config, must_succeed=not searching, function=function)
    except SystemExit as end:
        # Hydra goes on to the other jobs after an exception but not after an exit, and reports only the first.
        if isinstance(end.code, str):
            message = f"{' '.join(own) or command}: {end.code.removeprefix('Error: ')}"
            print(f"Failed: {message}", file=sys.stderr)
            if folder and command in COMPARED:
                with suppress(OSError):  # so that the comparison counts this job as failed
                    folder.expanduser().mkdir(parents=True, exist_ok=True)
            raise FlipsafeError(message) from None
        if end.code == 1:
            raise Failed from None
        raise


def maximise_by_default() -> None:
    """Optuna's plugin minimises unless told otherwise, which would search for the worst return."""
    store = ConfigStore.instance()
    if store.get_type("hydra/sweeper/optuna.yaml") == ObjectType.CONFIG:
        node = store.load("hydra/sweeper/optuna.yaml").node
        node.direction = "maximize"
        store.store("optuna", node, "hydra/sweeper")


def sweep_folder(arguments: Arguments) -> Path | None:
    """The `out` under which every job of a sweep gets a folder. None if there is no such one, or no sweep."""
    parsed = OverridesParser.create().parse_overrides(arguments.overrides)
    if any(override.key_or_group == "out" and override.is_sweep_override() for override in parsed):
        return None
    fixed = [str(override.input_line) for override in parsed if not override.is_sweep_override()]
    composed = source.compose(arguments.config, fixed, with_hydra=True)
    if not (arguments.sweep or composed.hydra.mode == RunMode.MULTIRUN) or OmegaConf.is_interpolation(composed, "out"):
        return None
    return Path(str(composed.out)).expanduser() if composed.out else None


def compare_jobs(folder: Path) -> None:
    """End a sweep with its table and curves. Whatever goes wrong here must not hide a job's failure."""
    if any(folder.glob("*/evaluation.json")):
        try:
            run_job("compare", CompareConfig(runs=str(folder)))
        except (FlipsafeError, OSError) as error:
            print(f"The sweep's runs were not compared: {error}", file=sys.stderr)


def _swept(runtime: Any, overrides: list[str]) -> dict[str, int]:
    """How many values each swept key takes, on the command line or in a config's hydra.sweeper.params.

    A key that the config sweeps counts even if the command line fixes it, so a part of a sweep keeps its folders.
    """
    listed = [f"{key}={values}" for key, values in (runtime.sweeper.get("params") or {}).items()]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    counts: dict[str, int] = {}
    for override in parser.parse_overrides(listed + overrides):
        key = override.get_key_element().lstrip("+")
        if override.is_sweep_override() or key in counts:
            counts[key] = sum(1 for _ in override.sweep_iterator()) if override.is_discrete_sweep() else 1
    return counts


def _folder_name(overrides: list[str]) -> str:
    """Such as algo=cpo,seed=1. A name that had to be altered gets a digest, so that no two jobs share it."""
    text = ",".join(overrides).replace("\\:", ".").replace(":", ".")  # as in my_module:MyAlgo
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
