"""Gives Hydra the typed configs and a config group for each choice."""

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from flipsafe.algos import ALGORITHMS
from flipsafe.barrier.config import SHIELDS
from flipsafe.conf.schema import COMMANDS, EnvConfig
from flipsafe.envs.catalog import BUILT_IN
from flipsafe.models.config import MODELS
from flipsafe.risk.measures import MEASURES

GROUPS: dict[str, dict[str, type]] = {
    "algo": {**ALGORITHMS},
    "risk": {**MEASURES},
    "shield": {**SHIELDS},
    "model": {**MODELS},
}


def register(command: str) -> None:
    store = ConfigStore.instance()
    node = OmegaConf.structured(COMMANDS[command])
    for group in GROUPS.keys() & node.keys():
        node[group] = MISSING
    store.store(f"{command}_schema", node)
    for group, options in GROUPS.items():
        for name, option in options.items():
            store.store(name, option, group)
    store.store("default", EnvConfig, "env")
    store.store("gym", EnvConfig(backend="gym"), "env")
    for task in BUILT_IN:
        store.store(task, {"id": task}, "env")
