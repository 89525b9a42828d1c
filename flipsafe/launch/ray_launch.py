"""Trains each level on a Ray actor, and brings its folder home whenever it saves."""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.jobs.train import FREE, INIT
from flipsafe.launch.level_worker import SIGNAL_SECONDS, LevelWorker, News, pack
from flipsafe.launch.shipping import Files, Mirror, own_modules, unpack
from flipsafe.storage.checkpoint import policy_path
from flipsafe.storage.folder import CONFIG, claim

ATTEMPTS = 4  # of a level whose worker or node dies
POLL_SECONDS = 0.5


class Host:
    """The actor. It trains in a process of its own, whose main thread can take the signal to save and stop."""

    def release(self) -> str:
        return version("flipsafe")

    def begin(self, run: TrainConfig, packed: bytes, modules: Files, files: Files) -> tuple[News, Files]:
        self.scratch = tempfile.TemporaryDirectory(prefix="flipsafe-")
        self.home, folder, code = str(run.out), Path(self.scratch.name, "run"), Path(self.scratch.name, "code")
        unpack(modules, code)
        unpack(files, folder)
        self.mirror = Mirror(folder)
        self.mirror.changes()  # home has these already
        self.worker, self.stopping = LevelWorker(str(code)), False
        self.worker.begin(replace(run, out=str(folder), threads=1), packed)
        return News(), {}

    def poll(self, stop: bool) -> tuple[News, Files]:
        if stop and not self.stopping:
            self.stopping = True
            self.worker.stop()
        deadline = time.monotonic() + POLL_SECONDS
        while not (news := self.worker.listen(POLL_SECONDS)).ended and time.monotonic() < deadline:
            pass
        files = self.mirror.changes() if news.ended or self.mirror.has_saved() else {}
        files.pop(CONFIG, None)  # this one names the scratch folder
        if news.ended:
            self.worker.close()
            self.scratch.cleanup()
        return news._replace(failure=news.failure and news.failure.replace(str(self.mirror.folder), self.home)), files


class Attempt:
    """One try at a level, from the last state that reached its folder. `reply` is the actor's next answer."""

    def __init__(self, index: int, run: TrainConfig, number: int = 1) -> None:
        self.index, self.run, self.number, self.folder = index, run, number, Path(str(run.out))
        host: Any = ray.remote(Host)
        self.actor = host.options(num_cpus=1, num_gpus=int(run.device != "cpu")).remote()
        self.reply = self.actor.release.remote()  # comes once Ray has found the actor a core
        self.started = False
        self.held = ExitStack()

    def advance(self, packed: object, modules: object, stop: bool) -> News:
        """Take the reply, and ask for the next."""
        try:
            reply = ray.get(self.reply)
            if not self.started:
                self._begin(reply, packed, modules)
                return News()
            news, files = reply
            unpack(files, self.folder)
        except RayError as error:
            lines = str(error).strip().splitlines()
            if isinstance(error, RayTaskError) or "Traceback" in str(error):
                return News(ended=True, failure=f"Its Ray worker raised {lines[-1]}")
            return News(ended=True, failure=f"It lost its Ray worker: {lines[0]}", died=True)
        except (FlipsafeError, OSError) as error:
            return News(ended=True, failure=str(error))
        if not news.ended:
            self.reply = self.actor.poll.remote(stop)
        return news

    def close(self) -> None:
        ray.kill(self.actor)
        self.held.close()

    def _begin(self, release: str, packed: object, modules: object) -> None:
        if release != version("flipsafe"):
            raise FlipsafeError(f"Its node has flipsafe {release}, not {version('flipsafe')}.")
        self.held.enter_context(claim(self.folder, self.run, FREE))
        files = Mirror(self.folder).changes()
        if self.run.init and INIT not in files:
            files[INIT] = policy_path(self.run.init).read_bytes()
            unpack({INIT: files[INIT]}, self.folder)
        self.reply, self.started = self.actor.begin.remote(self.run, packed, modules, files), True


def on_cluster(
    runs: Sequence[TrainConfig], task: Task, tell: Callable[[int, int], None], signals: list[int]
) -> dict[int, str]:
    """As `train_all`, while connected to Ray. Every level saves and ends once `signals` holds one."""
    if runs[0].device != "cpu" and not ray.cluster_resources().get("GPU"):
        raise FlipsafeError(f"device={runs[0].device} needs a GPU, and the Ray cluster has none.")
    packed = ray.put(pack(task))  # first, since it imports the user's module
    modules = ray.put(own_modules() if task.backend == "gym" else {})
    failures = {}
    with ExitStack() as stack:
        live = [stack.enter_context(closing(Attempt(index, run))) for index, run in enumerate(runs)]
        while any(attempt.started or not signals for attempt in live):
            ready, _ = ray.wait([attempt.reply for attempt in live], num_returns=len(live), timeout=SIGNAL_SECONDS)
            for attempt in [a for a in live if a.reply in ready and (a.started or not signals)]:
                news = attempt.advance(packed, modules, bool(signals))
                if news.steps:
                    tell(attempt.index, news.steps)
                if not news.ended:
                    continue
                attempt.close()
                live.remove(attempt)
                if news.died and attempt.number < ATTEMPTS and not signals:
                    live.append(stack.enter_context(closing(Attempt(attempt.index, attempt.run, attempt.number + 1))))
                elif news.failure:
                    failures[attempt.index] = news.failure
    return failures
