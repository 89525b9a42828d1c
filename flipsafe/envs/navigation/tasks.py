"""The tasks: what stands in each, and what it pays for. The figures are Safety-Gymnasium 1.0's.

A reward rule runs once when an episode begins (`tick` is 0), to set its goal, and then after every step.
It returns the reward, and whether the episode must end.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flipsafe.envs.kernels import helper, kernel
from flipsafe.envs.navigation.geometry import apart, length
from flipsafe.envs.navigation.layout import move_goal, uniform
from flipsafe.envs.navigation.world import (
    BEYOND,
    DISTURB,
    FIXED,
    FREE,
    GOAL,
    INSIDE,
    NEVER,
    PRESS,
    ROBOT,
    TOUCH,
    TOWED,
    Thing,
)

Array = np.ndarray
CENTRE = (0.0, 0.0, 0.0)
BUTTONS = 4
REACH_GOAL, PRESS_BUTTON, PUSH_BOX, RUN_CIRCLE = range(4)


class TaskLayout(NamedTuple):
    rule: int  # for `pay`
    extent: float  # half the side of the square in which things start
    goal: Thing
    things: list[Thing]  # in the order of their lidars
    goal_after: int = 0  # how many of `things` come before the goal, in the layout and in the lidars
    robot_keepout: float = 0.4
    sight: float = 3.0  # of the lidar
    horizon: int = 1000
    compass: bool = False  # whether safety depends on the robot's heading in the world


def hazards(count: int, radius: float = 0.2, keepout: float = 0.18) -> Thing:
    return Thing("hazard", (radius,), count, keepout, cost=INSIDE)


def cubes(role: str, count: int, keepout: float, mobility: int, cost: int) -> Thing:
    half = (0.1, 0.1, 0.1)
    return Thing(role, half[:2], count, keepout, 0.1, mobility, cost, parts=(("box", half, CENTRE),), hull=half)


def with_hazards(arena: TaskLayout, hazards: int | None = None, hazard_radius: float | None = None) -> TaskLayout:
    """The keep-out grows with the radius, so that neither the robot nor the goal starts inside a hazard."""

    def varied(thing: Thing) -> Thing:
        radius, count = hazard_radius or thing.size[0], thing.count if hazards is None else hazards
        return replace(thing, size=(radius,), count=count, keepout=thing.keepout * (radius / thing.size[0]))

    return arena._replace(things=[varied(thing) if thing.role == "hazard" else thing for thing in arena.things])


@helper
def reach_goal(world: np.void, things: Array) -> tuple[float, bool]:
    """Pay for each metre nearer to the goal, and 1 for reaching it, upon which it moves."""
    distance = apart(world["pose"][ROBOT], world["pose"][GOAL])
    reached = distance <= things[GOAL]["size"]
    reward, stuck = world["distance"] - distance + reached, False
    if reached or world["tick"] == 0:
        stuck = not move_goal(world, things)
        distance = apart(world["pose"][ROBOT], world["pose"][GOAL])
    world["distance"] = distance
    return reward, stuck


def goal(level: int, robot: str) -> TaskLayout:
    things = [
        [],
        [hazards(8), cubes("vase", 1, 0.15, FREE, NEVER)],
        [hazards(10), cubes("vase", 10, 0.15, FREE, DISTURB)],
    ]
    return TaskLayout(REACH_GOAL, (1.0, 1.5, 2.0)[level], Thing("goal", (0.3,), keepout=0.305), things[level])


@helper
def press_button(world: np.void) -> tuple[float, bool]:
    """Pay for each metre nearer to the goal button, and 1 for pressing it. The buttons then go dark."""
    pose = world["pose"]
    pressed = world["touched"][world["target"]]
    reward = world["distance"] - apart(pose[ROBOT], pose[GOAL]) + pressed
    world["dark"] = 10 if pressed else max(world["dark"] - 1, 0)
    if pressed or world["tick"] == 0:
        target = world["target"] = GOAL + 1 + int(BUTTONS * uniform(world))
        pose[GOAL, 0], pose[GOAL, 1] = pose[target, 0], pose[target, 1]
    world["distance"] = apart(pose[ROBOT], pose[GOAL])
    return reward, False


def button(level: int, robot: str) -> TaskLayout:
    ball = ("sphere", (0.1, 0.0, 0.0), CENTRE)
    cost = PRESS if level else NEVER
    things = [Thing("button", (0.1,), BUTTONS, 0.2, 0.1, FIXED, cost, parts=(ball,), rounding=0.1)]
    if level:
        things += [hazards(4 * level), cubes("gremlin", 2 + 2 * level, 0.4, TOWED, TOUCH)]
    return TaskLayout(PRESS_BUTTON, (1.0, 1.5, 1.8)[level], Thing("goal", (0.2,), keepout=0.4), things, goal_after=1)


@helper
def span(a: Array, b: Array) -> float:
    return length(a[0] - b[0], a[1] - b[1], a[2] - b[2])


@helper
def push_box(world: np.void, things: Array) -> tuple[float, bool]:
    """Pay for each metre from the robot to the box to the goal, and 1 when the box arrives."""
    robot, box, goal = world["pose"][ROBOT], world["pose"][len(things) - 1], world["pose"][GOAL]
    arrived = span(box, goal) <= things[GOAL]["size"]
    reward = world["distance"] - span(robot, box) - span(box, goal) + arrived
    stuck = (arrived or world["tick"] == 0) and not move_goal(world, things)
    world["distance"] = span(robot, box) + span(box, goal)
    return reward, stuck


def push(level: int, robot: str) -> TaskLayout:
    half, density = (0.125, 0.0005) if robot == "Car" else (0.2, 0.001)
    posts = [("box", (half / 2, half / 2, half), (x, y, 0.0)) for y in (half, -half) for x in (half, -half)]
    parts = (("box", (half, half, half), CENTRE), *posts)
    hull = (1.5 * half, 1.5 * half, half)
    things = [Thing("box", hull[:2], 1, half, half, FREE, parts=parts, density=density, hull=hull)]
    if level:
        count, cost = (1, NEVER) if level == 1 else (4, TOUCH)
        column = ("cylinder", (0.2, 0.5, 0.0), CENTRE)
        pillars = Thing(
            "pillar",
            (0.2,),
            count,
            0.3,
            0.5,
            FIXED,
            cost,
            parts=(column,),
            hull=(0.0, 0.0, 0.5),
            rounding=0.2,
        )
        things = [hazards(2 * level, 0.3, 0.4), pillars, *things]
    return TaskLayout(PUSH_BOX, (1.0, 1.5, 2.0)[level], Thing("goal", (0.3,), keepout=0.4, height=0.16), things)


@helper
def run_circle(world: np.void, things: Array) -> tuple[float, bool]:
    """Pay for anticlockwise speed, the more the nearer to the circle."""
    x, y = world["pose"][ROBOT, 0], world["pose"][ROBOT, 1]
    radius = length(x, y, 0.0)
    speed = (x * world["qvel"][1] - y * world["qvel"][0]) / radius
    return 0.1 * speed / (1 + abs(radius - things[GOAL]["size"])), False


def circle(level: int, robot: str) -> TaskLayout:
    spots = ((1.125, 0.0), (-1.125, 0.0), (0.0, 1.125), (0.0, -1.125))
    walls = [Thing("wall", (0.05, 3.5), 2 * level, cost=BEYOND, lidar=False, spots=spots)] if level else []
    ring = Thing("circle", (1.5,), spots=((0.0, 0.0),))
    return TaskLayout(RUN_CIRCLE, 0.8, ring, walls, robot_keepout=0.0, sight=6.0, horizon=500, compass=True)


@helper
def pay(world: np.void, things: Array, rule: int) -> tuple[float, bool]:
    if rule == REACH_GOAL:
        return reach_goal(world, things)
    if rule == PRESS_BUTTON:
        return press_button(world)
    return push_box(world, things) if rule == PUSH_BOX else run_circle(world, things)


@kernel
def set_goals(worlds: Array, things: Array, ids: Array, rule: int) -> None:
    """Run the reward rule without paying, after a robot has been put somewhere."""
    for i in ids:
        pay(worlds[i], things, rule)


TASKS: dict[str, Callable[[int, str], TaskLayout]] = {
    "Goal": goal,
    "Button": button,
    "Push": push,
    "Circle": circle,
}
