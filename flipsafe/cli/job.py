"""Runs a command's job, and turns bad input into one line and an exit status."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import yaml
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from flipsafe.conf.parsing import explain
from flipsafe.conf.schema import COMMANDS
from flipsafe.errors import FlipsafeError, Interrupted


class Failed(Exception):
    """The job has said why its answer is no; only the exit status is left to give."""


@contextmanager
def short_errors(command: str) -> Iterator[None]:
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


def run_job(command: str, config: Any) -> None:
    result = getattr(import_module(f"flipsafe.jobs.{command}"), command)(config)
    if not getattr(result, "succeeded", True):
        raise Failed
