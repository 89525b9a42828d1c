"""The kernel that takes a whole decision in each world: physics, costs, rewards and the observation.

A world stays with one thread and in its cache for all its repeats. It leaves the kernel early only if MuJoCo
needs a model that is not built yet, and comes back once it is.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from flipsafe.envs.kernels import helper, pasted
from flipsafe.envs.navigation.cubes import coast
from flipsafe.envs.navigation.geometry import apart
from flipsafe.envs.navigation.islands import KEPT, SIZES, begin, finish, simulate
from flipsafe.envs.navigation.sensing import charge, costs_now, observe, past
from flipsafe.envs.navigation.tasks import pay
from flipsafe.envs.navigation.world import BEYOND, INSIDE, MOST_MOTORS, ROBOT, SUBSTEPS

Array = np.ndarray
STOPPED = -(2**40)  # added to a count, which stays negative when those of other threads are added
NAN_ACTION = -3  # beside the outcomes of `simulate`
BLOCK = 32  # worlds that are observed together, while they are still in the cache

RULES = np.dtype(
    [
        ("task", "i8"),  # which reward
        ("sensors", "i8"),
        ("sight", "f8"),
        ("timestep", "f8"),
        ("fallen", "f8"),  # the robot's height at which an episode ends
        ("limits", "f8", MOST_MOTORS),  # of the actions
        ("sizes", SIZES),
        ("hopeful", "?"),  # whether MuJoCo's first model assumes that no resting thing is struck
        ("glides", "?"),  # whether the robot's own kernel may take steps
        ("cubes", "?"),  # whether the free things are cubes that their kernel can step
    ],
    align=True,
)


@cache
def stepper(glide: Callable[..., bool], separation: Callable[..., float]) -> Callable[..., int]:
    """The shared job for the robot that has these two helpers."""

    @helper
    def nearest(world: np.void, things: Array, least: float) -> float:
        """Metres to the nearest thing that costs, or `least` if that is less."""
        robot = world["pose"][ROBOT]
        for j in range(1, len(things)):
            thing, pose = things[j], world["pose"][j]
            if thing["cost"] == INSIDE:
                least = min(least, apart(robot, pose) - thing["size"])
            elif thing["cost"] == BEYOND:
                least = min(least, -past(robot, pose))
            elif costs_now(world, thing, j) and apart(robot, pose) - things[ROBOT]["reach"] - thing["reach"] < least:
                least = min(least, separation(things[ROBOT], robot, thing, pose))
        return least

    @pasted
    def decide(spaces: tuple[Array, Array, Array], ids: Array, arrays: tuple) -> int:
        """Take steps in `ids` until `costs` is full or time is up. Returns how many MuJoCo took.

        A world that cannot go on says why in `stopped`, and the count is then negative. `clearance`, `obs` and `obs32`
        are empty if they are not wanted. The other results start at zero.
        """
        worlds, things, plans, orbit, settings, slacks, taps, actions, stopped, age, horizon = arrays[:11]
        steps, reward, costs, terminated, clearance, obs, obs32 = arrays[11:]
        rules, limits, count = settings[0], settings[0]["limits"], 0
        for first in range(0, len(ids), BLOCK):
            block = ids[first : first + BLOCK]
            for i in block:
                world, plan = worlds[i], plans[i]
                for k in range(actions.shape[1]):
                    if np.isnan(actions[i, k]):
                        stopped[i] = NAN_ACTION
                        return STOPPED
                while True:
                    if not stopped[i] and begin(world, things, orbit, plan, actions[i], limits) and rules["cubes"]:
                        coast(spaces[1][0], world, things, plan, rules["timestep"])
                    if stopped[i] or not (rules["glides"] and glide(spaces[0][0], world, things, plan)):
                        stopped[i] = simulate(world, things, orbit, plan, rules, slacks, taps, spaces[2])
                        if stopped[i] != KEPT:
                            count += STOPPED
                            break
                        count += 1
                    finish(world, things, orbit, plan, SUBSTEPS * rules["timestep"])
                    harmed = charge(world, things, costs, steps[i], i)
                    if len(clearance):
                        clearance[i] = nearest(world, things, min(clearance[i], 0.0) if harmed else clearance[i])
                    paid, stuck = pay(world, things, rules["task"])
                    terminated[i] = stuck or world["pose"][ROBOT, 2] <= rules["fallen"]
                    reward[i] += paid
                    steps[i] += 1
                    if terminated[i] or steps[i] >= min(horizon - age[i], costs.shape[1]):
                        break
            if len(obs):
                observe(worlds, things, block, rules["sensors"], rules["sight"], obs, block)
            if len(obs32):
                for i in block:
                    for k in range(obs.shape[1]):
                        obs32[i, k] = obs[i, k]
        return count

    return decide
