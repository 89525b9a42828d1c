"""The mark on each finished evaluation of a sweep's runs, which lets a stopped `evaluate` go on."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from flipsafe.conf.schema import EvaluateConfig
from flipsafe.errors import FlipsafeError
from flipsafe.storage.checkpoint import policy_path
from flipsafe.storage.files import file_digest, read_json, write_json
from flipsafe.storage.fingerprint import fingerprints
from flipsafe.storage.settings import settings_of

EVALUATED = "evaluated.json"


def mark_evaluated(config: EvaluateConfig) -> None:
    write_json(Path(str(config.out), EVALUATED), _mark(config))


def is_evaluated(config: EvaluateConfig) -> bool:
    """Whether `config.out` holds what playing again would give."""
    try:
        return read_json(Path(str(config.out), EVALUATED)) == _mark(config)
    except (FlipsafeError, FileNotFoundError):
        return False


def _mark(config: EvaluateConfig) -> dict[str, Any]:
    settings = settings_of(replace(config, model=None, functions=[], callbacks=[]))
    return {
        "flipsafe": version("flipsafe"),
        "settings": {key: x for key, x in settings.items() if key not in ("out", "threads", "env.python")},
        "code": fingerprints({"model": config.model, "risk": config.risk}),
        "policy": file_digest(policy_path(config.checkpoint)),
        "evaluation": file_digest(Path(str(config.out), "evaluation.json")),
    }
