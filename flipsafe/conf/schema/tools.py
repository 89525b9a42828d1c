"""The keys of the commands that train no network."""

from dataclasses import dataclass, field
from typing import Any

from flipsafe.conf.schema.job import EnvConfig


@dataclass
class ExportConfig:
    checkpoint: str | None = None
    out: str | None = None  # by default policy.onnx beside the policy file
    model: Any = None  # my_module:MyModel, or a list, if the policy has a network of your own


@dataclass
class ParityConfig:
    env: EnvConfig = field(default_factory=EnvConfig)
    checkpoint: str | None = None  # a trained policy to drive with, in place of the scripted driver
    episodes: int = 12  # in the official simulator
    seed: int = 0


@dataclass
class TabularConfig:
    seed: int = 0
    out: str = "runs/tabular"
