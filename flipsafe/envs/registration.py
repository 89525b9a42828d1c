"""Registers every native task with Gymnasium as `flipsafe/<id>`. No simulator loads until one is made."""

import gymnasium

from flipsafe.envs import catalog


def register() -> None:
    for id in catalog.NATIVE:
        if f"flipsafe/{id}" not in gymnasium.registry:
            # The task keeps its own time limit. One given here would cut a longer `horizon` short.
            gymnasium.register(
                f"flipsafe/{id}",
                entry_point="flipsafe.envs.gymnasium_api:SingleEnv",
                vector_entry_point="flipsafe.envs.gymnasium_api:VectorEnv",
                kwargs={"task": id},
            )
