"""The mark on each finished evaluation of a sweep's runs, so that a resumed sweep does not play it again."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

from flipsafe.conf.schema import JobConfig
from flipsafe.errors import FlipsafeError
from flipsafe.storage.checkpoint import policy_path
from flipsafe.storage.files import file_digest, read_json, write_json
from flipsafe.storage.fingerprint import fingerprints
from flipsafe.storage.settings import settings_of

EVALUATED = "evaluated.json"


def mark_evaluated(config: JobConfig) -> None:
    write_json(Path(str(config.out), EVALUATED), _mark(config))


def is_evaluated(config: JobConfig) -> bool:
    """Whether `config.out` holds what playing again would give."""
    try:
        return read_json(Path(str(config.out), EVALUATED)) == _mark(config)
    except (FlipsafeError, FileNotFoundError):
        return False


def _mark(config: JobConfig) -> dict[str, Any]:
    settings = {key: x for key, x in settings_of(config).items() if key not in ("out", "threads", "env.python")}
    return {
        "flipsafe": version("flipsafe"),
        "settings": hashlib.sha256(repr(sorted(settings.items())).encode()).hexdigest()[:16],
        "code": fingerprints({group: type(getattr(config, group)) for group in ("model", "risk")}),
        "policy": file_digest(policy_path(getattr(config, "checkpoint", str(config.out)))),
        "evaluation": file_digest(Path(str(config.out), "evaluation.json")),
    }
