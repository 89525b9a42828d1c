"""Training runs that take a moment, for tests of what surrounds the training."""

import pytest

from flipsafe import EnvConfig, PPOLag, TrainConfig

PLANNING = EnvConfig("Planning2D-v0", num_envs=4)


def small(out, **settings):
    """Five updates."""
    defaults = {"env": PLANNING, "algo": PPOLag(hidden=[4]), "steps": 320, "rollout": 16, "episodes": 2}
    return TrainConfig(**defaults | {"checkpoints": 0, "threads": 1, "out": out and str(out)} | settings)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture(autouse=True)
def no_pages(monkeypatch):
    """A report takes a second to draw."""
    monkeypatch.setattr("flipsafe.jobs.train.publish", lambda result: None)
