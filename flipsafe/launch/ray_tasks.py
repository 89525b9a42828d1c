"""Trains each level as a Ray task, which sends its folder home whenever it saves."""

import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.launch.shipping import Files, Mirror, own_modules, unpack, uses_own_code
from flipsafe.launch.worker import POLL_SECONDS, Tell, fit_level, pack, stop_level
from flipsafe.runner.run import try_out
from flipsafe.storage.folder import claim
from flipsafe.storage.run_files import FREE
from flipsafe.storage.settings import CONFIG
from flipsafe.storage.starts import keep_copies

ATTEMPTS = 4  # of a level whose worker or node dies


class Mailbox:
    """The one actor. Tasks leave their steps and files here, and learn whether to stop."""

    def __init__(self) -> None:
        self.letters: list[tuple[int, int, Files]] = []
        self.stop = False

    def post(self, index: int, steps: int, files: Files) -> bool:
        self.letters.append((index, steps, files))
        return self.stop

    def collect(self, stop: bool) -> list[tuple[int, int, Files]]:
        letters, self.letters, self.stop = self.letters, [], stop
        return letters


def train_level(index: int, packed: bytes, modules: Files, files: Files, mailbox: Any, release: str) -> str | None:
    """The task. Returns why the level failed, if it did."""
    if release != version("flipsafe"):
        return f"Its node has flipsafe {version('flipsafe')}, not {release}."
    with tempfile.TemporaryDirectory(prefix="flipsafe-") as scratch:
        folder, code = Path(scratch, "run"), Path(scratch, "code")
        unpack(modules, code)
        sys.path.insert(0, str(code))
        unpack(files, folder)
        mirror, steps, ended = Mirror(folder), 0, threading.Event()
        mirror.changes()  # home has these already

        def post(files: Files) -> bool:
            files.pop(CONFIG, None)  # this one names the scratch folder
            return ray.get(mailbox.post.remote(index, steps, files))

        def tell(done: int) -> None:
            nonlocal steps
            steps = done
            if mirror.has_saved():
                post(mirror.changes())

        def listen() -> None:
            while not ended.wait(2 * POLL_SECONDS):
                if post({}):
                    stop_level()
                    break

        threading.Thread(target=listen, daemon=True).start()
        failure = fit_level(packed, tell, out=str(folder), threads=1)
        ended.set()
        post(mirror.changes())
        return failure and failure.replace(str(folder), "its folder")


def on_cluster(runs: Sequence[TrainConfig], task: Task, tell: Tell, signals: list[int]) -> dict[int, str]:
    """Returns why each failed level failed. Every level saves and ends once `signals` holds one."""
    gpus = int(runs[0].device != "cpu")
    if gpus and not ray.cluster_resources().get("GPU"):
        raise FlipsafeError(f"device={runs[0].device} needs a GPU, and the Ray cluster has none.")
    if own := uses_own_code(runs[0], task):
        try_out(replace(runs[0], device="cpu"), task)  # imports what the user's code imports only when it runs
    modules = ray.put(own_modules() if own else {})
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    mailbox: Any = ray.remote(Mailbox).options(num_cpus=0, scheduling_strategy=here).remote()
    # A fresh process for each, so that no level meets another job's modules. A retry of Ray's would not resume.
    remote: Any = ray.remote(num_cpus=1, num_gpus=gpus, max_calls=1, max_retries=0)(train_level)
    live: dict[Any, int] = {}
    attempts: Counter[int] = Counter()
    updated, failures = set(), {}

    def begin(index: int) -> None:
        run, folder = runs[index], Path(str(runs[index].out))
        with claim(folder, run, FREE):
            keep_copies(run)
            files = Mirror(folder).changes()
        attempts[index] += 1
        live[remote.remote(index, pack(run, task), modules, files, mailbox, version("flipsafe"))] = index

    try:
        for index in range(len(runs)):
            begin(index)
        while live:
            time.sleep(POLL_SECONDS)
            # In this order, so that an ended task's last files are at home before anything is made of its end.
            ended, _ = ray.wait(list(live), num_returns=len(live), timeout=0)
            for index, steps, files in ray.get(mailbox.collect.remote(bool(signals))):
                unpack(files, Path(str(runs[index].out)))
                if steps:
                    updated.add(index)
                    tell(index, steps)
            for reference in ended:
                index = live.pop(reference)
                try:
                    failure = ray.get(reference)
                except RayTaskError as error:
                    failure = f"Its Ray worker raised {str(error).strip().splitlines()[-1]}"
                except RayError as error:
                    failure = f"It lost its Ray worker: {str(error).strip().splitlines()[0]}"
                    if attempts[index] < ATTEMPTS and not signals:
                        updated.discard(index)
                        begin(index)
                        continue
                if failure:
                    failures[index] = failure
            if signals and not updated & set(live.values()):
                break  # the rest wait for a core, or have nothing to save yet
    except RayError as error:
        cause = str(error).strip().splitlines()[0]
        raise FlipsafeError(f"Lost the Ray cluster. The same command resumes from the last saves. {cause}") from None
    finally:
        for reference in live:
            ray.cancel(reference, force=True)
        ray.kill(mailbox)
    return failures
