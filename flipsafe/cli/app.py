"""Each command is a Hydra app around one job."""

import os
import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from flipsafe.cli.arguments import Arguments, parse
from flipsafe.cli.help import command_help
from flipsafe.cli.job import job_config, run_job, short_errors
from flipsafe.cli.multirun import COMPARED, compare_jobs, maximise_by_default, run_sweep_job, sweep_folder
from flipsafe.conf import source
from flipsafe.conf.parsing import checked
from flipsafe.conf.schema import COMMANDS
from flipsafe.runner.startup import collect_less_often


def run_app(command: str) -> None:
    collect_less_often()
    with short_errors(command):
        arguments = parse(command, sys.argv[1:])
        source.install(command, arguments.config, arguments.folder)
        if arguments.show:
            _show(command, arguments)
            return
        maximise_by_default()
        from_file = arguments.folder or arguments.config != command  # which may set hydra.mode
        may_sweep = command in COMPARED and (arguments.sweep or from_file) and "--cfg" not in sys.argv
        folder = sweep_folder(arguments) if may_sweep else None
        try:
            _launch(command, arguments)
        except Exception:
            if folder:
                compare_jobs(folder)
            raise
        if folder:
            compare_jobs(folder)


def _show(command: str, arguments: Arguments) -> None:
    """Hydra's own help takes most of a second, and its --cfg would print keys that nothing has checked."""
    config = checked(source.compose(arguments.config, arguments.overrides), COMMANDS[command], resolve=False)
    print(command_help(command) + "\n\n" if arguments.help else "", OmegaConf.to_yaml(config), sep="", end="")


def _launch(command: str, arguments: Arguments) -> None:
    # A launcher's workers have another sys.argv, so the overrides travel with this function.
    def app(composed: DictConfig) -> float | None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            return run_sweep_job(command, composed, arguments.overrides)
        with short_errors(command):
            return run_job(command, job_config(command, composed))

    sys.argv[1:] = [*arguments.overrides, *arguments.flags]
    # Makes Hydra raise its errors, which it would otherwise print at length.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    hydra.main(None, arguments.config, version_base="1.3")(app)()
