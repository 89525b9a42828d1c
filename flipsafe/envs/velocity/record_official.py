# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy<2"]
# ///
"""Record steps and start states of an official Velocity task, for `flipsafe.envs.velocity.parity`.

    uv run --script record_official.py ID OUT.npz STEPS STARTS SEED

Actions are random. Each episode begins with a shove, so that speeds fall on both sides of the limit.
"""

import sys
from typing import Any

import numpy as np
import safety_gymnasium
from gymnasium.envs.mujoco.humanoid_v4 import mass_center

PLAYED = 5  # steps for each one kept, since neighbours are much alike
LONGEST = 60  # steps before the next shove


def tracked(sim: Any, id: str) -> np.ndarray:
    """The point whose motion gives the reward and the cost."""
    if "Humanoid" in id:
        return mass_center(sim.model, sim.data)
    return (sim.get_body_com("torso") if "Ant" in id else sim.data.qpos)[:2].copy()


def record(id: str, steps: int, starts: int, seed: int) -> dict[str, np.ndarray]:
    env = safety_gymnasium.make(id)
    sim, rng = env.unwrapped, np.random.default_rng(seed)
    env.reset(seed=seed)
    offsets = []
    for _ in range(starts):
        env.reset()
        offsets.append(np.concatenate([sim.data.qpos - sim.init_qpos, sim.data.qvel]))
    rows: list[dict[str, Any]] = []
    while len(rows) < steps:
        first_obs, _ = env.reset()
        first = {
            "first_qpos": sim.data.qpos.copy(),
            "first_qvel": sim.data.qvel.copy(),
            "first_obs": first_obs,
        }
        shove = np.zeros(sim.model.nv)
        shove[: 2 if sim.model.nq > sim.model.nv else 1] = sim._velocity_threshold * rng.uniform(-0.5, 2)
        sim.set_state(sim.data.qpos.copy(), sim.data.qvel + shove)
        for _ in range(LONGEST):
            row = {name: getattr(sim.data, name).copy() for name in ("qpos", "qvel", "qacc_warmstart")}
            row.update(place=tracked(sim, id), action=rng.uniform(env.action_space.low, env.action_space.high))
            obs, reward, cost, terminated, _, _ = env.step(row["action"])
            row.update(obs=obs, reward=reward, cost=cost, terminated=terminated, contact=sim.data.ncon > 0)
            if rng.integers(PLAYED) == 0 or terminated:
                rows.append(row)
            if terminated:
                break
    trace = {name: np.array([row[name] for row in rows[:steps]]) for name in rows[0]}
    return {**trace, **first, "starts": np.array(offsets, np.float16)}


if __name__ == "__main__":
    arrays: dict[str, Any] = record(sys.argv[1], *map(int, sys.argv[3:6]))
    np.savez_compressed(sys.argv[2], **arrays)
