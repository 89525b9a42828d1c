"""The error that users see without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class FlipsafeError(Exception):
    """Bad input or a job that cannot go on. The message alone names the cause."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> FlipsafeError:
    """The error for a name that is not among `choices`, pointing to the nearest one."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = [by_lower[match] for match in get_close_matches(name.lower(), by_lower, n=1, cutoff=0)]
    hint = f" The nearest is '{nearest[0]}'." if nearest else ""
    listing = f" Choices: {', '.join(by_lower.values())}." if 1 < len(by_lower) <= 8 else ""
    return FlipsafeError(f"Unknown {kind} '{name}'.{hint}{listing}")
