"""Registers every native task with Gymnasium as `flipsafe/<id>`. No simulator loads until one is made."""

import gymnasium

from flipsafe.envs import catalog


def register() -> None:
    for id in catalog.NATIVE:
        if f"flipsafe/{id}" not in gymnasium.registry:
            gymnasium.register(
                f"flipsafe/{id}",
                entry_point="flipsafe.envs.gymnasium_api:SingleEnv",
                vector_entry_point="flipsafe.envs.gymnasium_api:VectorEnv",
                max_episode_steps=catalog.horizon(id),
                kwargs={"task": id},
            )
