"""Runs commands in the test's own process, which is quicker than starting one."""

import sys

import pytest
import yaml

from flipsafe.cli import main


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Returns its exit message and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["flipsafe", *arguments])
        try:
            main()
        except SystemExit as stop:
            return stop.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    yield run
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if hasattr(module, "__dict__") else "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def shown(call):
    """The values of some dotted keys, as `--cfg job` prints them."""

    def show(command, *keys):
        status, text = call(*command.split(), "--cfg", "job")
        assert not status, status
        values = []
        for key in keys:
            values.append(yaml.safe_load(text))
            for part in key.split("."):
                values[-1] = values[-1][part]
        return values

    return show
