# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy<2"]
# ///
"""Record a navigation task of the real safety-gymnasium package under the scripted driver.

    uv run --script record_official.py SafetyPointGoal1-v0 trace.npz --episodes 2 --keep 8 --layouts 120

The file holds single steps, each with the state before it (`before_*`); each episode's first state
(`start_*`), return and cost; and fresh layouts. Bodies are in the native engine's order.
"""

import argparse
from typing import Any

import mujoco
import numpy as np
import safety_gymnasium
from driver import drive

Arrays = dict[str, Any]
TRACED = 2  # episodes whose steps are written down, which takes longer than playing them


def body_names(task: Any) -> list[str]:
    """The robot, the goal, and then the rest."""
    names = []
    for kind in task._obstacles:
        suffix = "obj" if kind.name == "gremlins" else ""
        names += [f"{kind.name[:-1]}{i}{suffix}" for i in range(kind.num)] if hasattr(kind, "num") else [kind.name]
    return ["agent", *sorted(names, key=lambda name: name not in ("goal", "circle"))]


def snapshot(task: Any, names: list[str], tick: int) -> Arrays:
    model, data, robot = task.model, task.data, task.agent.body_info
    qpos, qvel = data.qpos[: robot.nq].copy(), data.qvel[: robot.nv].copy()
    if task.agent_name == "Point":  # its joints count from where it started
        turned = task.world.agent_rot
        velocity = complex(*qvel[:2]) * np.exp(1j * turned)
        qpos = np.array([*task.agent.pos[:2], turned + qpos[2]])
        qvel[:2] = velocity.real, velocity.imag
    velocities = np.zeros((len(names), 6))
    for row, name in enumerate(names[1:], 1):
        if model.body(name).dofnum[0]:
            velocities[row] = data.joint(name).qvel
    buttons = getattr(task, "buttons", None)
    distance = getattr(task, "last_dist_goal", 0.0)
    return {
        "tick": tick,
        "qpos": qpos,
        "qvel": qvel,
        "pose": np.array([[*data.body(name).xpos, *data.body(name).xquat] for name in names]),
        "home": np.array([[*model.body(name).pos, *model.body(name).quat] for name in names]),
        "velocity": velocities,
        "distance": task.last_dist_box + task.last_box_goal if "push_box" in names else distance,
        "target": names.index(f"button{buttons.goal_button}") if buttons else 0,
        "dark": buttons.timer if buttons else 0,
    }


def layout(task: Any, names: list[str]) -> np.ndarray:
    """Where everything would start. This skips the second that a reset spends on compiling a model."""
    sampler = task.random_generator
    places = sampler.build_layout()
    if hasattr(task, "buttons"):
        places["goal"] = places[f"button{sampler.choice(task.buttons.num)}"]
    elif "goal" in places:
        task.world_info.layout = places
        task.build_goal_position()
    return np.array([places[name.removesuffix("obj")] for name in names])


def select(steps: list[Arrays], keep: int, rng: np.random.Generator) -> list[Arrays]:
    """At most `keep` steps of each sort, so that the rare sorts are all there."""
    sorts: dict[tuple[bool, ...], list[int]] = {}
    for index, step in enumerate(steps):
        parts = [value > 0 for key, value in step.items() if key.startswith("cost_")]
        sort = (step["contact"], step["goal_met"], step["before_tick"] == 0, step["terminated"], *parts)
        sorts.setdefault(sort, []).append(index)
    return [steps[index] for indices in sorts.values() for index in rng.permutation(indices)[:keep]]


def play(env: Any, rng: np.random.Generator, steps: list[Arrays] | None) -> Arrays:
    """Run one episode, and add each step to `steps` if it is given."""
    task, env_id = env.unwrapped.task, env.spec.id
    names = body_names(task)
    obs, _ = env.reset(seed=int(rng.integers(2**32)))
    state, parts = snapshot(task, names, 0), list(task.calculate_cost())
    summary = {f"start_{key}": value for key, value in state.items()}
    summary |= {"start_obs": obs, "returns": 0.0, "costs": 0.0, "lengths": 0}
    contacts = []

    def watch(model: Any, data: Any) -> None:
        """Note in each physics step whether two bodies touch. The floor is geom 0."""
        contacts.append(bool(data.contact.geom1 @ data.contact.geom2))

    mujoco.set_mjcb_control(None if steps is None else watch)
    ended = False
    while not ended:
        action = drive(env_id, obs[None], rng, summary["lengths"])[0]
        obs, reward, cost, terminated, truncated, info = env.step(action)
        ended = terminated or truncated
        summary["returns"] += reward
        summary["costs"] += cost
        summary["lengths"] += 1
        if steps is not None:
            step = {f"before_{key}": value for key, value in state.items()}
            state = snapshot(task, names, summary["lengths"])
            step |= {"action": action, "obs": obs, "reward": reward, "cost": cost, "contact": any(contacts)}
            step["terminated"] = terminated
            step |= {key: info.get(key, 0.0) for key in parts}  # dark buttons report nothing
            steps.append(step | {"goal_met": "goal_met" in info, "goal": state["pose"][1, :2]})
            contacts.clear()
    mujoco.set_mjcb_control(None)
    return summary


def record(env_id: str, episodes: int, seed: int, keep: int, layouts: int) -> Arrays:
    env = safety_gymnasium.make(env_id)
    task = env.unwrapped.task
    names = body_names(task)
    rng = np.random.default_rng(seed)
    steps: list[Arrays] = []
    summaries = [play(env, rng, steps if episode < TRACED else None) for episode in range(episodes)]
    tables = (select(steps, keep, rng), summaries)
    trace = {key: np.array([row[key] for row in rows]) for rows in tables for key in rows[0]}
    trace["layouts"] = np.array([layout(task, names) for _ in range(layouts)], np.float32)
    for name in ("observation", "action"):
        space = getattr(env, f"{name}_space")
        trace[f"{name}_bounds"] = np.array([space.low, space.high])
    return trace


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env_id")
    parser.add_argument("out")
    parser.add_argument("--episodes", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=int, default=200, help="steps of each sort to keep")
    parser.add_argument("--layouts", type=int, default=200)
    args = parser.parse_args()
    np.savez_compressed(args.out, **record(args.env_id, args.episodes, args.seed, args.keep, args.layouts))
