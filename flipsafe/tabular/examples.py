"""The three tasks of Castellano, Min, Bazerque and Mallada. The sizes of the grid and the aisle are ours."""

from collections.abc import Sequence

import numpy as np

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import fraction, whole
from flipsafe.tabular.mdp import MDP

# (row, column) steps of the actions up, down, left and right.
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])

GRID = (
    "S..............",
    "...............",
    "...............",
    "...OO..........",
    "...OO..........",
    "...........O...",
    "...............",
    "...............",
    "...............",
    "...............",
    "...............",
    "......OO.......",
    "...............",
    "...............",
    "..............G",
)
AISLE = (3, 15)  # width and length


def chain(damage_probability: float = 1.0) -> MDP:
    """In state 0, action 0 (left) stays, earns 1 and may do damage. Action 1 (right) ends the episode."""
    p = fraction("damage_probability", damage_probability)
    return MDP(
        2,
        2,
        state=0,
        action=[0, 0, 1],
        next_state=[0, 0, 1],
        probability=[p, 1 - p, 1],
        reward=[1, 1, 0],
        damage=[1, 0, 0],
        terminal=[1],
    )


def grid(layout: Sequence[str] = GRID, slip: float = 0.1) -> MDP:
    """Walk from S to G, which pays 1. A hole, O, does damage. Both end the episode. States go row by row.

    With probability `slip`, a move goes in a uniformly random direction. The edges only block.
    """
    slip, cells = fraction("slip", slip), np.array(list("".join(layout)))
    if len({len(row) for row in layout}) != 1 or (cells == "S").sum() != 1 or set(cells) - set("SGO."):
        raise FlipsafeError("A layout is equally long rows of '.', 'O' and 'G', with one 'S'.")
    after = _moves(len(layout), len(layout[0]))[:, None, :]
    return MDP(
        len(cells),
        4,
        state=np.arange(len(cells))[:, None, None],
        action=np.arange(4)[:, None],
        next_state=after,
        probability=(1 - slip) * np.eye(4) + slip / 4,
        reward=cells[after] == "G",
        damage=cells[after] == "O",
        start=cells == "S",
        terminal=np.isin(cells, ["O", "G"]),
    )


def aisle(width: int = AISLE[0], length: int = AISLE[1]) -> MDP:
    """Walk from the middle of the first column to the last, which pays 10. States go row by row.

    Touching a wall does damage and ends the episode.
    """
    after = _moves(whole("width", width, 1), whole("length", length, 2))
    state = np.arange(width * length)
    wall, end = after == state[:, None], state % length == length - 1
    return MDP(
        len(state),
        4,
        state=state[:, None],
        action=np.arange(4),
        next_state=after,
        reward=10 * end[after],
        damage=wall,
        done=wall,
        start=width // 2 * length,
        terminal=end,
    )


def _moves(rows: int, columns: int) -> np.ndarray:
    """(S, 4): the cell that each move leads to, which at an edge is the same cell."""
    row, column = np.divmod(np.arange(rows * columns)[:, None], columns)
    return np.ravel_multi_index((row + MOVES[:, 0], column + MOVES[:, 1]), (rows, columns), mode="clip")
