"""The command line: each command is a Hydra app around one job."""

import os
import sys
from importlib.metadata import version

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from flipsafe.cli.arguments import Arguments, parse
from flipsafe.cli.help import USAGE, command_help
from flipsafe.cli.job import job_config, run_job, short_errors
from flipsafe.cli.multirun import COMPARED, compare_jobs, maximise_by_default, run_sweep_job, sweep_folder
from flipsafe.conf import source
from flipsafe.conf.parsing import checked
from flipsafe.conf.schema import COMMANDS
from flipsafe.errors import unknown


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
    with short_errors(command):
        arguments = parse(command, sys.argv[1:])
        source.install(command, arguments.config, arguments.folder)
        if arguments.show:
            _show(command, arguments)
            return
        maximise_by_default()
        may_sweep = command in COMPARED and (arguments.sweep or arguments.folder) and "--cfg" not in sys.argv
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
    with hydra.initialize(version_base="1.3"):
        composed = hydra.compose(arguments.config, arguments.overrides)
    config = checked(composed, COMMANDS[command], resolve=False)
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
