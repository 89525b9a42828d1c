"""Finds the Ray cluster that an address names, or starts one that talks to no other machine."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services

from flipsafe.errors import FlipsafeError

CONNECT_SECONDS = 5.0
RAY_CLIENT_PORT = 10001
NO_TPU = {"TPU": 0}  # Ray would ask a cloud's metadata server about any that it found
# Without cluster mode, Ray takes the loopback address in place of aiming a socket at a public one to learn its own.
SWITCHES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def locate(address: str | None) -> str | None:
    """Where the cluster answers, or None if there is none to join. Ray would retry a dead address for minutes."""
    if ray.is_initialized():
        return None
    try:
        if address in (None, "auto"):
            address = services.get_ray_address_from_environment(cast(str, address), None)
        if address in (None, "local"):
            return None
        url = urlsplit(address if "://" in address else f"//{address}")
        if not url.hostname or not (url.port or url.scheme):
            raise ValueError("an address is host:port or ray://host:port")
        socket.create_connection((url.hostname, url.port or RAY_CLIENT_PORT), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, error) from None
    return address


@contextmanager
def connected(address: str | None, cores: int) -> Iterator[None]:
    """Be connected to Ray, with `cores` if a cluster has to be started. The caller's own connection is left open."""
    address = locate(address)
    with ExitStack() as stack:
        if not ray.is_initialized():
            handler = signal.getsignal(signal.SIGTERM)
            if not address:
                stack.enter_context(loopback_only())
            stack.callback(ray.shutdown)
            own: dict[str, Any] = {"num_cpus": cores, "resources": NO_TPU, "include_dashboard": False}
            try:
                ray.init(address or "local", logging_level=logging.ERROR, **({} if address else own))
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise _unreachable(address or "this machine", error) from None
            finally:
                if threading.current_thread() is threading.main_thread():  # Ray's own would exit without saving
                    signal.signal(signal.SIGTERM, handler)
        yield


@contextmanager
def loopback_only() -> Iterator[None]:
    """Nodes started here listen on 127.0.0.1, and neither report usage nor look for a cloud."""
    # Two contacts are beyond the switches. Ray reads its cluster mode once, at import. And its API server asks three
    # clouds' metadata addresses where it runs, even with the dashboard and statistics off, so it must not start.
    # A Ray that has renamed either attribute fails on this line, before anything has started.
    guarded = ray_constants.ENABLE_RAY_CLUSTER, node.Node.start_api_server
    environ = {name: os.environ.get(name) for name in SWITCHES}
    os.environ.update(SWITCHES)
    ray_constants.ENABLE_RAY_CLUSTER, node.Node.start_api_server = False, lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, node.Node.start_api_server = guarded  # type: ignore[method-assign]
        for name in SWITCHES:
            del os.environ[name]
        os.environ.update({name: value for name, value in environ.items() if value is not None})


def _unreachable(address: str | None, error: Exception) -> FlipsafeError:
    cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:300].rstrip(".")
    return FlipsafeError(f"Cannot reach a Ray cluster at {address}: {cause}.")
