"""Files that travel between machines that share no file system: run folders, and users' modules."""

import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.errors import FlipsafeError
from flipsafe.storage.files import write_bytes
from flipsafe.storage.run_files import FINISHED, STATE

Files = dict[str, bytes | None]  # by relative path; None for one that is to be deleted

MOST_CODE = 100 * 2**20  # bytes


class Mirror:
    """Gives a run folder's changes, such that a copy made from them can be resumed at any moment."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.seen: dict[str, tuple[int, ...]] = {}

    def changes(self) -> Files:
        """In the order to write them: the state and the end mark vouch for the rest, so they come last."""
        stamps = {path.relative_to(self.folder).as_posix(): _stamp(path) for path in _visible(self.folder)}
        files: Files = dict.fromkeys(self.seen.keys() - stamps.keys())
        for name in sorted(stamps, key=lambda name: (name == FINISHED, name == STATE)):
            if stamps[name] != self.seen.get(name):
                files[name] = (self.folder / name).read_bytes()
        self.seen = stamps
        return files

    def has_saved(self) -> bool:
        """Whether the run has saved its state since the last changes."""
        path = self.folder / STATE
        return path.exists() and _stamp(path) != self.seen.get(STATE)


def unpack(files: Files, folder: Path) -> None:
    for name, data in files.items():
        path = folder / name
        if not path.resolve().is_relative_to(folder.resolve()):
            raise FlipsafeError(f"The file '{name}' would lie outside {folder}.")
        if data is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, data)


def uses_own_code(run: TrainConfig, task: Task) -> bool:
    own_class = any(":" in part.name for part in (run.algo, run.model, run.risk))
    return own_class or task.backend == "gym" or bool(run.callbacks)


def own_modules() -> Files:
    """The imported modules that are not installed, with the data files of those that are in packages."""
    stdlib = sysconfig.get_path("stdlib")
    paths: dict[str, Path] = {}
    for name, module in list(sys.modules.items()):
        # Read past `__getattr__`, which lazy modules answer by importing.
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if not spec or not spec.has_location or name.partition(".")[0] in ("__main__", "flipsafe"):
            continue
        file, parts = Path(spec.origin), spec.name.split(".")
        if {"site-packages", "dist-packages"} & set(file.parts) or file.is_relative_to(stdlib) or not file.is_file():
            continue
        package = spec.submodule_search_locations is not None
        for path in _visible(file.parent) if package else [file]:
            paths[Path(*(parts if package else parts[:-1]), path.relative_to(file.parent)).as_posix()] = path
    if sum(path.stat().st_size for path in paths.values()) > MOST_CODE:
        largest = max(paths.values(), key=lambda path: path.stat().st_size)
        raise FlipsafeError(
            f"Your own modules take over {MOST_CODE // 2**20} MiB, too much to send to Ray's workers. "
            f"The largest file is {largest}. Move it out, or install the package on every node."
        )
    return {name: path.read_bytes() for name, path in paths.items()}


def _visible(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir() if folder.is_dir() else ():
        if not path.name.startswith((".", "__pycache__")):
            yield from [path] if path.is_file() else _visible(path)


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
