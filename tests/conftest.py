"""Tests marked `official` run the real safety-gymnasium package, or say why they cannot. Slow files go first."""

import os
from functools import cache

import pytest
import torch
from threadpoolctl import threadpool_limits

from flipsafe.envs import official
from flipsafe.errors import FlipsafeError
from flipsafe.runner.startup import collect_less_often

# As in the jobs: on these small matrices, threads only wait for each other.
torch.set_num_threads(1)
threadpool_limits(1)
collect_less_often()

# Workers take whole files in turn. If one of these came last, the other worker would stand idle.
SLOW = ("test_docs.py", "test_launch_ray.py", "test_launch.py", "test_multirun.py", "test_resume.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOW)


@cache
def official_obstacle():
    try:
        official.command()
    except FlipsafeError as error:
        return " ".join(str(error).split())
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("official") and (reason := official_obstacle()):
        if os.environ.get("FLIPSAFE_REQUIRE_OFFICIAL") == "1":
            pytest.fail(f"FLIPSAFE_REQUIRE_OFFICIAL is set, and {reason}", pytrace=False)
        pytest.skip(reason)
