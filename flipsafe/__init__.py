"""Safe reinforcement learning with the risk proved by a confidence bound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flipsafe.algos import CPO, CRPO, CUP, FOCOPS, P3O, PCPO, PPO, Assured, Fixed, PPOLag, SACLag, Saute, TRPOLag
from flipsafe.barrier.config import BarrierConfig
from flipsafe.conf.schema import CompareConfig, EnvConfig, EvaluateConfig, FlipConfig, TrainConfig
from flipsafe.envs.registration import register
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import CNN, GRU, MLP, InputSpec, ModelConfig
from flipsafe.risk.measures import Chance, Cost, Discounted, Extent, History, NoRisk, Risk, Window

if TYPE_CHECKING:
    from flipsafe.jobs.compare import compare
    from flipsafe.jobs.evaluate import evaluate
    from flipsafe.jobs.flip import flip
    from flipsafe.jobs.train import train
    from flipsafe.policies.foreign import batched
    from flipsafe.runner.callbacks import Callback, Evaluated, Update
    from flipsafe.storage.checkpoint import load

__all__ = [
    "CNN", "CPO", "CRPO", "CUP", "FOCOPS", "GRU", "MLP", "P3O", "PCPO", "PPO", "Assured", "BarrierConfig", "Callback",
    "Chance", "CompareConfig", "Cost", "Discounted", "EnvConfig", "EvaluateConfig", "Evaluated", "Extent", "Fixed",
    "FlipConfig", "FlipsafeError", "History", "InputSpec", "ModelConfig", "NoRisk", "PPOLag", "Risk", "SACLag", "Saute",
    "TRPOLag", "TrainConfig", "Update", "Window", "batched", "compare", "evaluate", "flip", "load", "train",
]  # fmt: skip

_MODULES = {
    **{job: f"jobs.{job}" for job in ("compare", "evaluate", "flip", "train")},
    **dict.fromkeys(("Callback", "Evaluated", "Update"), "runner.callbacks"),
    "batched": "policies.foreign",
    "load": "storage.checkpoint",
}


def __getattr__(name: str) -> Any:
    # The jobs' libraries take seconds to import, so each is loaded on first use.
    if name not in _MODULES:
        raise AttributeError(f"module 'flipsafe' has no attribute '{name}'")
    return getattr(import_module(f"flipsafe.{_MODULES[name]}"), name)


register()
