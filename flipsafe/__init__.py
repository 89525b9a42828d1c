"""Safe reinforcement learning with the risk proved by a confidence bound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flipsafe.algos import CPO, PCPO, Assured, Fixed, PPOLag
from flipsafe.barrier.config import BarrierConfig
from flipsafe.conf.schema import EnvConfig, EvaluateConfig, FlipConfig, TrainConfig
from flipsafe.envs.registration import register
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import CNN, GRU, MLP, InputSpec, ModelConfig
from flipsafe.risk.measures import Chance, Cost, Discounted, Extent, History, NoRisk, Risk, Window

if TYPE_CHECKING:
    from flipsafe.jobs.evaluate import evaluate
    from flipsafe.jobs.flip import flip
    from flipsafe.jobs.train import train
    from flipsafe.storage.checkpoint import load

__all__ = [
    "CNN",
    "CPO",
    "GRU",
    "MLP",
    "PCPO",
    "Assured",
    "BarrierConfig",
    "Chance",
    "Cost",
    "Discounted",
    "EnvConfig",
    "EvaluateConfig",
    "Extent",
    "Fixed",
    "FlipConfig",
    "FlipsafeError",
    "History",
    "InputSpec",
    "ModelConfig",
    "NoRisk",
    "PPOLag",
    "Risk",
    "TrainConfig",
    "Window",
    "evaluate",
    "flip",
    "load",
    "train",
]  # fmt: skip

_JOBS = {"load": "storage.checkpoint", "evaluate": "jobs.evaluate", "flip": "jobs.flip", "train": "jobs.train"}


def __getattr__(name: str) -> Any:
    # The jobs' libraries take seconds to import, so each is loaded on first use.
    if name not in _JOBS:
        raise AttributeError(f"module 'flipsafe' has no attribute '{name}'")
    return getattr(import_module(f"flipsafe.{_JOBS[name]}"), name)


register()
