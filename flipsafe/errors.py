"""The error that users see without a traceback."""

import math
from collections.abc import Iterable
from difflib import get_close_matches


class FlipsafeError(Exception):
    """Bad input or a job that cannot go on. The message alone names the cause."""


def unknown(kind: str, name: str, choices: Iterable[str], listed: int = 8) -> FlipsafeError:
    """The error for a name that is not among `choices`, pointing to one that is near. Up to `listed` are all shown."""
    by_lower = {choice.lower(): choice for choice in choices}
    # A name that was cut short, as trpo for trpo_lag, says more than one that differs by a letter, as crpo.
    begun = [choice for choice in by_lower if len(name) > 2 and choice.startswith(name.lower())]
    nearest = get_close_matches(name.lower(), begun or by_lower, n=1, cutoff=0 if begun else 0.5)
    hint = f" The nearest is '{by_lower[nearest[0]]}'." if nearest else ""
    listing = f" Choices: {', '.join(by_lower.values())}." if 1 < len(by_lower) <= listed else ""
    return FlipsafeError(f"Unknown {kind} '{name}'.{hint}{listing}")


def require(key: str, value: float, low: float, high: float = math.inf, *, above: bool = False) -> None:
    """Refuse a number outside [low, high]. With `above`, `low` itself is refused too."""
    if math.isfinite(value) and (low < value if above else low <= value) and value <= high:
        return
    lower = f"above {low:,}" if above else f"at least {low:,}"
    upper = f"at most {high:,}" if math.isfinite(high) else "finite"
    raise FlipsafeError(f"{key}={value:.15g} is out of range: it must be {lower} and {upper}.")


class Interrupted(KeyboardInterrupt):
    """A job stopped by a signal, after saving its work."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def require_count(key: str, value: float | None, most: int, least: int = 1) -> None:
    if value is None:
        return
    require(key, value, least, most)
    if value != int(value):
        raise FlipsafeError(f"{key}={value} must be a whole number.")
