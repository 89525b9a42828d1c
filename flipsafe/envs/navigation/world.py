"""The arrays that hold navigation tasks: a `Thing` describes a body, and a world is one environment."""

from dataclasses import dataclass

import numpy as np

SUBSTEPS = 10  # physics steps in one simulator step
GRAVITY = 9.81
CAPACITIES = (22, 128)  # bodies that a world has room for. Kernels are compiled for each, so there are few
MOST_QPOS, MOST_QVEL, MOST_SENSORS, MOST_MOTORS = 20, 19, 56, 12  # Doggo's: one record suits all, so kernels are shared
ROBOT, GOAL = 0, 1  # their rows; the goal is the circle in Circle tasks

# How a thing moves. Nothing collides with a ghost. A towed thing is welded to a point that goes round.
GHOST, FIXED, FREE, TOWED = range(4)
# What costs: being within its radius, being past it as seen from the centre, touching it, pressing it while
# it is a lit button but not the goal, or touching it and its moving at all.
NEVER, INSIDE, BEYOND, TOUCH, PRESS, DISTURB = range(6)
# One of the robot's own observations: a column of MuJoCo's sensor readings, and a function of it.
TAP = np.dtype([("column", "i8"), ("function", "i8")])
PLAIN, SINE, COSINE = range(3)

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


@dataclass(frozen=True)
class Thing:
    """`count` like bodies. Lengths are in metres."""

    role: str  # as in `Shape`; the things of one role share a lidar
    size: tuple[float, ...]  # (radius,) or (half length, half width) from above, as in `Shape`
    count: int = 1
    keepout: float = 0.0  # at the start, two things are at least the sum of theirs apart
    height: float = 0.0  # of its centre at the start
    mobility: int = GHOST
    cost: int = NEVER
    lidar: bool = True
    spots: tuple[tuple[float, float], ...] = ()  # where each stands, if not at random
    # MuJoCo geoms: (type, size, position).
    parts: tuple[tuple[str, Vector, Vector], ...] = ()
    density: float = 0.001
    # A box, grown by `rounding`, that contains the parts.
    hull: Vector = (0.0, 0.0, 0.0)
    rounding: float = 0.0


# One body of a `Thing`, as kernels read it.
THING = np.dtype(
    [
        ("size", "f8"),
        ("keepout", "f8"),
        ("height", "f8"),  # at rest
        ("spot", "f8", 2),  # the centre of the square in which it starts
        ("spread", "f8"),  # half the side of that square
        ("hull", "f8", 3),
        ("rounding", "f8"),
        ("reach", "f8"),  # of the hull from its centre
        ("mobility", "i8"),
        ("cost", "i8"),
        ("lidar", "i8"),  # the first column of its lidar in the observation, or -1
        ("charge", "i8"),  # the row of its named cost, where row 0 is the whole cost
        ("button", "?"),
    ],
    align=True,
)


def world_type(capacity: int) -> np.dtype:
    return np.dtype(
        [
            ("random", "u8"),
            ("tick", "i8"),  # simulator steps since the episode began
            ("distance", "f8"),  # what the reward rule pays for shortening
            ("target", "i8"),  # the button to press
            ("dark", "i8"),  # steps until the buttons light up again
            # The robot, in MuJoCo's terms.
            ("qpos", "f8", MOST_QPOS),
            ("qvel", "f8", MOST_QVEL),
            ("sensors", "f8", MOST_SENSORS),
            # Every body.
            ("awake", "u1", capacity),
            ("touched", "u1", capacity),  # by the robot
            ("pose", "f8", (capacity, 7)),  # position and quaternion
            ("velocity", "f8", (capacity, 6)),
            ("home", "f8", (capacity, 7)),  # the pose at the start
        ],
        align=True,
    )


def plan_type(capacity: int) -> np.dtype:
    """What is known about the step that one world is taking."""
    return np.dtype(
        [
            ("ctrl", "f8", MOST_MOTORS),
            # How far each thing moves if the robot leaves it alone. Infinite if only MuJoCo can tell.
            ("drift", "f8", capacity),
            # For MuJoCo.
            ("loose", "i8"),  # how many free or towed things take part
            ("count", "i8"),  # how many things do: those, and then all the fixed ones or none
            ("members", "i8", capacity),
            ("contacts", "u1", capacity),  # whether the robot ends up touching each member
            ("inside", "u1", capacity),
            ("margin", "f8", capacity),  # how far each member may move without meeting anything else
            # The poses that each awake thing passes through (from MuJoCo, only the last), and its last velocity.
            ("path", "f8", (capacity, SUBSTEPS + 1, 7)),
            ("velocity", "f8", (capacity, 6)),
        ],
        align=True,
    )


def cost_names(thing: Thing) -> list[str]:
    """Safety-Gymnasium's names for what a thing costs. It has only the two parts of `vases`."""
    if thing.cost == DISTURB:
        return [f"{thing.role}s{part}" for part in ("", "_contact", "_velocity")]
    return {NEVER: [], BEYOND: ["out_of_boundary"]}.get(thing.cost, [f"{thing.role}s"])


def tabulate(things: list[Thing], extent: float) -> np.ndarray:
    """A `THING` row for each body. Bodies start within `extent` of the centre, keep-outs included."""
    rows, charge = [], 1
    for thing in things:
        for index in range(thing.count):
            row = np.zeros((), THING)
            for name in ("keepout", "height", "hull", "rounding", "mobility", "cost"):
                row[name] = getattr(thing, name)
            row["size"] = thing.size[0]
            row["spot"] = thing.spots[index] if thing.spots else 0.0
            row["spread"] = 0.0 if thing.spots else extent - thing.keepout
            row["reach"] = np.linalg.norm(thing.hull) + thing.rounding
            row["button"] = thing.role == "button"
            row["charge"] = charge
            rows.append(row)
        charge += len(cost_names(thing))
    return np.array(rows, THING)
