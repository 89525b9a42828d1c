"""The command line. What only a command needs is imported late, so that `flipsafe --help` answers at once."""

import sys

from flipsafe.conf.schema import COMMANDS
from flipsafe.errors import unknown

USAGE = """usage: flipsafe COMMAND [key=value ...]

  train      train one policy within a risk limit
  evaluate   measure saved policies on fresh episodes
  flip       train at several risk levels, mix two policies and certify the mixture
  compare    make a sweep's table and curves
  export     write a policy as ONNX
  parity     check a native task against the official simulator
  tabular    run the tabular experiments on almost-sure constraints

`flipsafe COMMAND --help` lists a command's keys."""


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        print(USAGE)
    elif command == "--version":
        from importlib.metadata import version

        print(version("flipsafe"))
    elif command in COMMANDS:
        run(command)
    else:
        sys.exit(f"Error: {unknown('command', command, COMMANDS)}")


def run(command: str) -> None:
    """Run a command on `sys.argv`. Bad input ends with one line and a non-zero status."""
    from flipsafe.cli.app import run_app

    run_app(command)
