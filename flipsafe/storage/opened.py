"""Which data files a user's environment reads, such as its maps."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from flipsafe.storage.fingerprint import library_folders

CODE = (".py", ".pyc", ".pyi", ".so", ".nbi", ".nbc", ".pth")
SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/System/", "/Library/")

_openings: list[list[tuple[str, int]]] = []  # a list for each watcher, of paths and the flags they were opened with


@contextmanager
def files_read() -> Iterator[set[Path]]:
    """On leaving, the set has the files that Python opened only to read: no code, and nothing of the system's."""
    _listen()
    files: set[Path] = set()
    _openings.append([])
    try:
        yield files
    finally:
        opened = _openings.pop()
    written = {name for name, flags in opened if flags & (os.O_WRONLY | os.O_RDWR)}
    # Libraries keep their settings and caches in hidden folders of the home.
    others = (*SYSTEM, *library_folders(), f"{Path('~').expanduser()}/.")
    for name in {name for name, _ in opened} - written:
        metadata = ".egg-info" in name or ".dist-info" in name
        if not (name.endswith(CODE) or name.startswith(others) or metadata) and Path(name).is_file():
            files.add(Path(name))


@cache
def _listen() -> None:
    """Once, since an audit hook cannot be removed."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if _openings and event == "open" and not isinstance(arguments[0], int):
            _openings[-1].append((os.path.realpath(os.fsdecode(arguments[0])), arguments[2]))

    sys.addaudithook(hear)
