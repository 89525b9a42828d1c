"""The parent's handle on one worker process.

Workers are plain subprocesses: they never import the user's main script, can be started from inside
another worker, and can run a different Python.
"""

import os
import select
import signal
import subprocess
import tempfile
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import cloudpickle

from flipsafe.envs.hosted.env_group import BrokenEnv

SCRIPT = Path(__file__).with_name("worker.py")
GREETING_SECONDS = 30.0  # for the interpreter to start; making environments may take any time
CLOSING_SECONDS = 3.0


def _kill(process: subprocess.Popen, owner: int) -> None:
    if os.getpid() == owner:  # a forked copy of the parent leaves the worker alone
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


class Worker:
    """`command` starts an interpreter, which runs `program`. With `quiet`, its output is shown only if it dies."""

    def __init__(
        self, command: list[str], environ: dict[str, str], quiet: bool, program: tuple[str, ...] = (str(SCRIPT),)
    ) -> None:
        self.python = command[0]
        self.log = tempfile.TemporaryFile() if quiet else None  # noqa: SIM115 - closed with the worker
        self.connection, theirs = Pipe()
        self.replies = select.poll()  # Connection.poll builds a selector in every call
        self.replies.register(self.connection, select.POLLIN)
        with theirs:
            try:
                self.process = subprocess.Popen(
                    [*command, *program, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=self.log,
                    stderr=self.log,
                    # An empty PYTHONSAFEPATH lets the script find its neighbour.
                    env={**os.environ, "OMP_NUM_THREADS": "1", "PYTHONSAFEPATH": "", **environ},
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C reaches only the parent, which may still want to save
                )
            except OSError as error:
                raise BrokenEnv(f"could not start '{self.python}': {error.strerror}.") from None
        self.kill = weakref.finalize(self, _kill, self.process, os.getpid())

    def await_greeting(self) -> None:
        if not self.connection.poll(GREETING_SECONDS):
            raise BrokenEnv(f"got no answer from '{self.python}' in {GREETING_SECONDS:g} s.")
        self.receive()

    def send(self, *call: Any) -> None:
        try:
            self.connection.send_bytes(cloudpickle.dumps(call))
        except ConnectionError:
            raise self.death() from None

    def receive(self) -> Any:
        try:
            # A process that the environment forked can keep the socket open after the worker's death.
            while not self.replies.poll(1000):
                if self.process.poll() is not None:
                    raise EOFError
            result, fault = self.connection.recv()
        except (EOFError, OSError):
            raise self.death() from None
        if fault is not None:
            raise BrokenEnv(fault)
        return result

    def death(self) -> BrokenEnv:
        self.wait()
        code = self.process.returncode
        cause = f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
        lines = []
        if self.log is not None and code >= 0:
            self.log.seek(0)
            lines = self.log.read().decode(errors="replace").splitlines()[-5:]
        return BrokenEnv("\n".join([f"lost its worker: '{self.python}' died with {cause}.", *lines]))

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(CLOSING_SECONDS)
        self.kill()

    def close(self) -> None:
        """Wait for a worker that was told to close, or end it."""
        self.wait()
        self.connection.close()
        if self.log is not None:
            self.log.close()
