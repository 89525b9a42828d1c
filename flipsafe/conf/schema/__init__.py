"""The typed config of each job. The commands and the Python functions take the same ones."""

from flipsafe.conf.schema.compare import CompareConfig
from flipsafe.conf.schema.evaluate import EvaluateConfig
from flipsafe.conf.schema.flip import FlipConfig
from flipsafe.conf.schema.job import DEFAULT_TASK, EnvConfig, JobConfig
from flipsafe.conf.schema.tools import ExportConfig, ParityConfig, TabularConfig
from flipsafe.conf.schema.train import TrainConfig

__all__ = [
    "COMMANDS", "DEFAULT_TASK", "CompareConfig", "EnvConfig", "EvaluateConfig", "ExportConfig", "FlipConfig",
    "JobConfig", "ParityConfig", "TabularConfig", "TrainConfig",
]  # fmt: skip

COMMANDS: dict[str, type] = {
    "train": TrainConfig,
    "evaluate": EvaluateConfig,
    "flip": FlipConfig,
    "compare": CompareConfig,
    "export": ExportConfig,
    "parity": ParityConfig,
    "tabular": TabularConfig,
}
