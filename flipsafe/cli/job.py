"""Runs a command's job, and turns bad input into one line and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from statistics import fmean
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from flipsafe.conf.hints import explain
from flipsafe.conf.parsing import typed
from flipsafe.conf.schema import COMMANDS
from flipsafe.envs.catalog import BUILT_IN
from flipsafe.errors import FlipsafeError, Interrupted
from flipsafe.runner.signals import stop_on_sigterm


class Failed(Exception):
    """The job has said why its answer is no; only the exit status is left to give."""


@contextmanager
def short_errors(command: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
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


def job_config(command: str, composed: DictConfig) -> Any:
    config, runtime = typed(composed, COMMANDS[command]), HydraConfig.get()
    typed_keys = {override.partition("=")[0] for override in runtime.overrides.task}
    # Hydra applies a file's values after the command line's choices.
    chosen = runtime.runtime.choices["env"] if "env" in typed_keys and "env.id" not in typed_keys else ""
    if (chosen in BUILT_IN or ":" in chosen) and config.env.id != chosen:
        raise FlipsafeError(f"env={chosen} clashes with env.id: {config.env.id} in the config file.")
    return config


def run_job(command: str, config: Any, must_succeed: bool = True, function: str | None = None) -> float | None:
    """Returns the objective, for a sweeper to maximise. `function` names another of the job's module than its own."""
    with stop_on_sigterm():
        result = getattr(import_module(f"flipsafe.jobs.{command}"), function or command)(config)
    if must_succeed and not getattr(result, "succeeded", True):
        raise Failed
    scores: list[Any] = [getattr(one, "objective", None) for one in (result if isinstance(result, list) else [result])]
    return None if None in scores else fmean(scores)
