"""Random layouts and goals, drawn by Safety-Gymnasium's rules from each world's own stream."""

import math

import numpy as np

from flipsafe.envs.kernels import helper, kernel
from flipsafe.envs.navigation.geometry import apart, copy, near
from flipsafe.envs.navigation.world import FIXED, FREE, GOAL

RAREST = 1000  # a layout may take this many attempts on average; those of Button take about 30


@helper
def uniform(world: np.void) -> float:
    """The next number in [0, 1) of the SplitMix64 generator (Steele, Lea and Flood, 2014)."""
    world["random"] += np.uint64(0x9E3779B97F4A7C15)
    z = world["random"]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@helper
def place(world: np.void, things: np.ndarray, index: int, among: int, tries: int) -> bool:
    """Move a thing to a random place clear of the first `among` others. On failure it stays."""
    thing, pose = things[index], world["pose"][index]
    before = pose[0], pose[1]
    for _ in range(tries):
        pose[0] = thing["spot"][0] + (2 * uniform(world) - 1) * thing["spread"]
        pose[1] = thing["spot"][1] + (2 * uniform(world) - 1) * thing["spread"]
        for other in range(among):
            if other != index and apart(pose, world["pose"][other]) < thing["keepout"] + things[other]["keepout"]:
                break
        else:
            return True
    pose[0], pose[1] = before
    return False


@helper
def move_goal(world: np.void, things: np.ndarray) -> bool:
    """Whether a new place was found for the goal."""
    return place(world, things, np.int64(GOAL), len(things), np.int64(10_000))


@kernel
def lay_out(worlds: np.ndarray, things: np.ndarray, ids: np.ndarray, order: np.ndarray, attempts: int) -> bool:
    """Place things one after another, in `order`, and start over when one finds no room.

    Returns False if that takes more than `attempts` in all.
    """
    for i in ids:
        world = worlds[i]
        placed = 0
        while placed < len(things):
            if placed == 0:
                attempts -= 1
                if attempts < 0:
                    return False
                for j in range(len(things)):
                    world["pose"][j, 0] = np.inf
            placed = placed + 1 if place(world, things, order[placed], len(things), np.int64(100)) else 0
        for j in range(len(things)):
            pose, half_angle = world["pose"][j], math.pi * uniform(world)
            pose[2] = things[j]["height"]
            pose[3], pose[6] = math.cos(half_angle), math.sin(half_angle)
            copy(pose, 0, world["home"][j], 0, 7)
        # The keep-outs let a box start partly inside a pillar, which then pushes it out.
        poses = world["pose"]
        for a in range(1, len(things)):
            for b in range(1, a if things[a]["mobility"] == FREE else 0):
                if things[b]["mobility"] == FIXED and near(things[a], poses[a], things[b], poses[b], 0.0):
                    world["awake"][a] = True
    return True


@kernel
def jitter(worlds: np.ndarray, ids: np.ndarray, angles: np.ndarray, most: float) -> None:
    """Add uniform noise to a row of angles for each of `ids`."""
    for row in range(len(ids)):
        for k in range(angles.shape[1]):
            angles[row, k] += most * (2 * uniform(worlds[ids[row]]) - 1)


def has_room(world: np.dtype, things: np.ndarray, order: np.ndarray) -> bool:
    """Whether layouts are found readily. The trial has its own streams, so the answer is the same for every seed."""
    worlds = np.zeros(10, world)
    worlds["random"] = np.random.SeedSequence(0).generate_state(len(worlds), np.uint64)
    inside = bool(things["spread"].min() >= 0)
    return inside and lay_out(worlds, things, np.arange(len(worlds)), order, RAREST * len(worlds))
