"""A flip's levels on a real Ray cluster, bound to loopback."""

import ipaddress
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from launch_cases import dawdling, has_ended, level_workers, outcome, sweep, undisturbed, until

from flipsafe import BarrierConfig, EnvConfig, FlipConfig, FlipsafeError
from flipsafe.components import locate
from flipsafe.errors import Interrupted
from flipsafe.launch.local import check_launcher, train_all
from flipsafe.launch.shipping import unpack
from flipsafe.runner.run import fit
from flipsafe.storage.metrics import read_metrics
from flipsafe.storage.run_files import is_finished, saved_state

ray = pytest.importorskip("ray", reason="needs the ray extra")

from ray.cluster_utils import Cluster  # noqa: E402

from flipsafe.launch.ray_cluster import NO_TPU, connected, loopback_only  # noqa: E402

MODULE = """
import os
from dataclasses import dataclass
from pathlib import Path

import gymnasium
from user_envs import Countdown

from flipsafe import Cost

class Shipped(Countdown):
    def __init__(self):
        log = Path(__file__).with_name("log.txt").read_text()
        with open(log, "a") as file:
            print(os.getpid(), __file__, file=file)

gymnasium.register("Shipped-v0", Shipped)

@dataclass
class Doubled(Cost):
    def charge(self, history):
        return 2 * history.cost
"""


@pytest.fixture(scope="module", autouse=True)
def own_ray_home():
    """Keeps these tests from any cluster or token of the person who runs them."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for name in ("RAY_TMPDIR", "HOME", "TMPDIR"):
            patch.setenv(name, home)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


def assert_loopback_only():
    ends, arguments = [], []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # it is ending
            arguments += child.cmdline()
            ends += [end for link in child.net_connections() for end in (link.laddr, link.raddr) if end]
    assert ends and all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    assert not any(part.endswith("dashboard.py") for part in arguments)


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @classmethod
    def on_ray(cls):
        with loopback_only():
            cluster = Cluster()
            try:
                for _ in range(2):
                    cluster.add_node(num_cpus=1, resources=dict(NO_TPU), include_dashboard=False)
                yield {"launcher": "ray", "address": cluster.address}
            finally:
                cluster.shutdown()

    def test_killed_workers_and_ctrl_c_leave_the_results_as_they_were(self, on_ray, tmp_path):
        runs, task, config = sweep(
            tmp_path / "flip", steps=20_000, checkpoints=20, callbacks=dawdling(tmp_path / "slow"), **on_ray
        )
        handler, killed, heard = signal.getsignal(signal.SIGTERM), [], {}

        def interrupt(index, steps):
            if not heard:
                until(lambda: len({worker.ppid() for worker in level_workers()}) == 2)  # one on each node
                signal.raise_signal(signal.SIGINT)
            heard[index] = max(steps, heard.get(index, 0))

        with pytest.raises(Interrupted):
            train_all(runs, task, config, interrupt)
        index, steps = max(heard.items(), key=lambda item: item[1])
        folder = Path(runs[index].out)
        assert saved_state(folder)["steps"] == read_metrics(folder)[-1]["steps"] == steps < 20_000

        def kill(told, now):
            if told == index:
                assert now > steps  # it went on from the state that it was sent
            if not killed:
                killed.extend(level_workers())
                for worker in killed:
                    worker.kill()
                (tmp_path / "slow").unlink()

        assert train_all(runs, task, config, kill) == {}
        until(lambda: all(map(has_ended, killed)))
        assert killed and all(map(is_finished, runs))
        assert signal.getsignal(signal.SIGTERM) == handler and not ray.is_initialized()
        for index, run in enumerate(runs):
            assert outcome(run.out) == undisturbed(run, task, tmp_path / str(index))

    def test_the_users_env_class_init_policy_and_barrier_travel(self, on_ray, tmp_path, monkeypatch):
        package, log = tmp_path / "shipped_envs", tmp_path / "loaded from"
        package.mkdir()
        (package / "__init__.py").write_text(MODULE)
        (package / "log.txt").write_text(str(log))
        # The nodes work in another folder, where these relative paths lead nowhere.
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", list(sys.path))
        keys = {"env": EnvConfig("shipped_envs:Shipped-v0", "gym"), "steps": 500, "episodes": 2, **on_ray}
        (first,), task, _ = sweep("first", levels=1, threads=1, shield=BarrierConfig([4]), **keys)
        fit(first, task)
        keys |= {"init": first.out, "shield": BarrierConfig(init=first.out)}
        runs, task, config = sweep("flip", risk=locate("shipped_envs:Doubled")(), **keys)
        log.unlink()
        runs[1] = replace(runs[1], env=replace(runs[1].env, num_envs=-1))

        failures = train_all(runs, task, config, lambda *_: None)

        assert_loopback_only()
        assert list(failures) == [1] and "Traceback" not in failures[1]
        remote = [line for line in log.read_text().splitlines() if not line.startswith(f"{os.getpid()} ")]
        assert remote and all(os.sep + "code" + os.sep in line for line in remote)
        assert outcome(runs[0].out) == undisturbed(runs[0], task, "again")


def test_a_cluster_that_flipsafe_starts_stays_on_loopback():
    with connected(None, cores=1):
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert ray.cluster_resources()["CPU"] == 1
        assert_loopback_only()
    assert not ray.is_initialized()


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "ray://127.0.0.1:{}", "127.0.0.1", "127.0.0.1:port"])
def test_an_unreachable_cluster_is_refused(form):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(FlipsafeError, match="Cannot reach a Ray cluster at "):
            check_launcher(FlipConfig(launcher="ray", address=form.format(deaf.getsockname()[1])))


def test_a_node_cannot_write_outside_the_run_folder(tmp_path):
    with pytest.raises(FlipsafeError, match="outside"):
        unpack({"../stray": b""}, tmp_path / "run")
    assert not (tmp_path / "stray").exists()
