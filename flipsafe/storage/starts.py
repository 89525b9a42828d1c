"""The saved policies that a run starts from, `init` and `shield.init`. The run's folder keeps a copy of each."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flipsafe.barrier.config import BarrierConfig
from flipsafe.conf.schema import TrainConfig
from flipsafe.state import Arrays, unnest
from flipsafe.storage.archive import read_archive, write_archive
from flipsafe.storage.checkpoint import STATE, Checkpoint, policy_path
from flipsafe.storage.files import file_digest, write_bytes
from flipsafe.storage.settings import Settings

MEMORY = "shield-memory.safetensors"


class Start(NamedTuple):
    key: str
    copy: str  # its file in the run's folder
    words: str  # for messages

    def location(self, config: TrainConfig) -> str | None:
        given = getattr(config if self is INIT else config.shield, "init", None)
        return str(given) if given else None

    def at(self, config: TrainConfig, location: str | None) -> TrainConfig:
        if self is INIT:
            return replace(config, init=location)
        assert isinstance(config.shield, BarrierConfig)
        return replace(config, shield=replace(config.shield, init=location))

    def own(self, config: TrainConfig) -> Path:
        return Path(str(config.out)) / self.copy

    def load(self, config: TrainConfig) -> Checkpoint:
        own = self.own(config)
        return Checkpoint.load(own if own.exists() else str(self.location(config)), config.model)


INIT = Start("init", "init.safetensors", "the init policy")
SHIELD = Start("shield.init", "shield.safetensors", "the saved barrier")
STARTS = (INIT, SHIELD)


def named(config: TrainConfig) -> dict[Start, str]:
    return {start: location for start in STARTS if (location := start.location(config))}


def as_stored(config: TrainConfig, stored: Settings) -> TrainConfig:
    """With paths as text. A policy that has only moved since the folder copied it keeps the path that is `stored`."""
    for start, location in named(config).items():
        own = start.own(config)
        same = own.exists() and _exists(location) and policy_path(location).read_bytes() == own.read_bytes()
        config = start.at(config, stored.get(start.key, location) if same else location)
    return config


def digests(config: TrainConfig) -> dict[str, str]:
    """Of the originals that are still there."""
    files = {start.words: policy_path(location) for start, location in named(config).items() if _exists(location)}
    if state := _state_to_learn_from(config):
        files[f"{SHIELD.words}'s replay memory"] = state
    return {words: file_digest(path) for words, path in files.items()}


def keep_copies(config: TrainConfig) -> None:
    for start, location in named(config).items():
        if not (own := start.own(config)).exists():
            # The memory first, since the barrier's copy says that there is nothing more to fetch.
            if start is SHIELD and (memory := barrier_memory(config)):
                write_archive(own.with_name(MEMORY), "replay memory", {}, memory)
            write_bytes(own, policy_path(location).read_bytes())


def barrier_memory(config: TrainConfig) -> Arrays:
    """What a saved barrier that goes on learning has learnt from. Empty unless its run's state is at hand."""
    if (own := SHIELD.own(config)).exists():
        return read_archive(path, "replay memory")[1] if (path := own.with_name(MEMORY)).exists() else {}
    if not (state := _state_to_learn_from(config)):
        return {}
    critic = unnest("algorithm.critic", read_archive(state, "training state")[1])
    return {name: array for name, array in critic.items() if name.startswith("memory")}


def _state_to_learn_from(config: TrainConfig) -> Path | None:
    if not (isinstance(config.shield, BarrierConfig) and config.shield.finetune):
        return None
    state = Path(str(config.shield.init)).expanduser() / STATE
    return state if state.is_file() else None


def _exists(location: str) -> bool:
    return Path(location).expanduser().exists()
