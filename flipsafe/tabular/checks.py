"""Checks of the numbers that the tabular functions take."""

from numbers import Integral

from flipsafe.errors import FlipsafeError

# The most entries of a table that grows with the budget: 400 MB of float64.
MAX_ENTRIES = 50_000_000


def whole(name: str, value: int, least: int = 0) -> int:
    if not isinstance(value, Integral) or value < least:
        raise FlipsafeError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise FlipsafeError(f"{name} must be between 0 and 1, not {value!r}.")
    return float(value)


def budget_levels(budget: int, entries: int) -> int:
    """The number of values that the budget left can take, given a table of `entries` for each."""
    levels = whole("budget", budget) + 1
    if levels > 1 and levels * entries > MAX_ENTRIES:
        raise FlipsafeError(
            f"A budget of {budget} needs {levels * entries:,} table entries; the limit is {MAX_ENTRIES:,}."
        )
    return levels
