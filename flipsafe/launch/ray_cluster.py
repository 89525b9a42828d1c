"""Finds the Ray cluster that an address names, or starts one that talks to no other machine."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services

from flipsafe.errors import FlipsafeError

CONNECT_SECONDS = 5.0
RAY_CLIENT_PORT = 10001
NO_TPU = {"TPU": 0}  # Ray would ask a cloud's metadata server about any that it found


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
            if threading.current_thread() is threading.main_thread():  # Ray sets a handler, and leaves it
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            if not address:
                stack.enter_context(loopback_only())
            stack.callback(ray.shutdown)
            own: dict[str, Any] = {"num_cpus": cores, "resources": NO_TPU, "include_dashboard": False}
            try:
                ray.init(address or "local", logging_level=logging.ERROR, **({} if address else own))
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise _unreachable(address or "this machine", error) from None
        yield


@contextmanager
def loopback_only() -> Iterator[None]:
    """Nodes started here listen on 127.0.0.1, and neither report usage nor look for a cloud."""
    # Without cluster mode, Ray takes the loopback address in place of aiming a socket at a public one to learn its own.
    environ = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, environ),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # This server probes three clouds' metadata addresses even with the dashboard and usage statistics off.
        patch.object(node.Node, "start_api_server"),
    ):
        yield


def _unreachable(address: str | None, error: Exception) -> FlipsafeError:
    cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:300].rstrip(".")
    return FlipsafeError(f"Cannot reach a Ray cluster at {address}: {cause}.")
