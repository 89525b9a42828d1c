"""Brings a training state of an earlier release to today's format."""

from typing import Any

from flipsafe.state import Arrays


def upgrade(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """`header["version"]` is the file's."""
    return header, arrays
