"""The files that say how far a run has come, and the checks that they are its own."""

import os
from pathlib import Path
from typing import Any

from flipsafe.conf.schema import TrainConfig
from flipsafe.errors import FlipsafeError
from flipsafe.state import Arrays
from flipsafe.storage.archive import read_archive, write_archive
from flipsafe.storage.checkpoint import POLICY, STATE
from flipsafe.storage.files import file_digest, read_json, write_json
from flipsafe.storage.identity import recorded_digest
from flipsafe.storage.settings import differences, flatten, settings_of, stored_config
from flipsafe.storage.starts import STARTS

FINISHED = "finished.json"
CHECKPOINTS = "checkpoints"
# The keys that may change when a run is resumed.
FREE = frozenset({"steps", "episodes", "checkpoints", "device", "callbacks", "eval_every", "eval_episodes", "wandb"})


def save_state(config: TrainConfig, arrays: Arrays) -> None:
    folder = Path(str(config.out))
    loose = {"out", "threads", *(start.key for start in STARTS), *FREE}
    settings = {key: x for key, x in settings_of(config).items() if key not in loose}
    write_archive(folder / STATE, "training state", {"settings": settings, "identity": recorded_digest(folder)}, arrays)


def saved_state(folder: Path) -> Arrays:
    """What a run folder last saved; empty if it has saved nothing yet."""
    if not (folder / STATE).exists():
        return {}
    header, arrays = read_archive(folder / STATE, "training state")
    settings = stored_config(folder)
    if "settings" in header and settings and (changed := differences(header["settings"], settings, FREE)):
        raise foreign_state(folder, changed)
    if recorded_digest(folder) not in (None, header.get("identity")):
        raise foreign_state(folder, "its code or its release of flipsafe was not this run's")
    return arrays


def foreign_state(folder: Path, cause: str) -> FlipsafeError:
    return FlipsafeError(
        f"{folder / STATE} is another run's ({cause}). Put the right one back, or train on from the policy "
        f"with init={folder} and another out."
    )


def mark_finished(folder: Path, steps: int, warning: str, stopped: str | None) -> None:
    """`stopped` is a callback's reason for ending the run at `steps`, before its time."""
    marker = {"steps": steps, "warning": warning, "stopped": stopped, "policy": file_digest(folder / POLICY)}
    write_json(folder / FINISHED, marker)


def finish_marker(folder: Path) -> dict[str, Any]:
    """Empty if there is none or it is damaged: finishing once more, from the saved state, makes it again."""
    try:
        return read_json(folder / FINISHED, dict, ("steps", "warning"))
    except FlipsafeError:
        return {}


def is_finished(config: TrainConfig) -> bool:
    folder = Path(str(config.out))
    return finish_marker(folder).get("steps") == config.steps and (folder / POLICY).exists()


def check_policy(location: str | os.PathLike[str]) -> None:
    """Refuse the folder of a run or a flip if the policy file in it is not its own. Any other path passes."""
    folder = Path(location).expanduser()
    if not (folder / POLICY).is_file():
        return
    try:
        settings = stored_config(folder)
    except FlipsafeError:
        return
    if "algo.name" not in settings:
        return
    header = read_archive(folder / POLICY, "policy")[0]
    theirs = {"env.id": header.get("task")}
    if "levels" not in settings:  # a flip's limit may have changed since its mixture was made
        theirs |= flatten({"risk": header.get("risk", {})})
    cause = differences(theirs, {key: x for key, x in settings.items() if key in theirs})
    if not cause and finish_marker(folder).get("policy") not in (None, file_digest(folder / POLICY)):
        cause = f"{FINISHED} records another"
    if cause:
        raise FlipsafeError(
            f"{folder / POLICY} is not this run's own policy: {cause}. Move it out of the folder. "
            "The run's command then restores its own, and the file can be named by its new path."
        )
