"""The trainer's own part of a training state of version 1."""

from typing import Any

from flipsafe.state import Arrays


def upgrade(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """The last episodes' returns and costs were the rows of one array, and their lengths were not kept."""
    returns, costs = arrays.pop("recent")
    return header, arrays | {"recent.return": returns, "recent.cost": costs}
