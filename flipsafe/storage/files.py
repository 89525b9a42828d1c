"""Files that are whole or absent, and results that are kept when new ones take their place."""

import errno
import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from flipsafe.errors import FlipsafeError

EARLIER = "earlier"
MANIFEST = ".flipsafe-files.json"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Say which file a full disk stopped, and what to do."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise FlipsafeError(
            f"Cannot write {path}: the disk is full ({error.strerror}). What was saved before is intact. "
            "Free some space and run the same command again."
        ) from None


def write_bytes(path: Path, data: bytes) -> None:
    """Write so that a crash or a full disk leaves the old file as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with writing(path):
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False).encode() + b"\n")


def read_json(path: Path, kind: type = dict, keys: Collection[str] = (), remedy: str = "") -> Any:
    """The `kind` (dict or list) in a JSON file, which must have these `keys`. `remedy` ends the error's message."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise FlipsafeError(f"{path} is missing. {remedy}".strip()) from None
    except ValueError:
        content = None
    if not isinstance(content, kind) or not all(key in content for key in keys):  # type: ignore[operator]
        raise FlipsafeError(f"{path} is truncated or damaged. {remedy}".strip())
    return content


def set_aside(folder: Path, label: str, names: Collection[str], leave: Collection[str] = ()) -> Path | None:
    """Move those of `names` that exist into a new folder earlier/<label>, or <label>-2 and so on, and return it.

    The files in `leave` are copied instead, so that the folder is never without them.
    """
    present = [name for name in dict.fromkeys([*leave, *names]) if (folder / name).exists()]
    if not present:
        return None
    labels = (label if number == 1 else f"{label}-{number}" for number in count(1))
    target = next(path for own in labels if not (path := folder / EARLIER / own).exists())
    with writing(target):
        for name in present:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            if name in leave:
                write_bytes(target / name, (folder / name).read_bytes())
            else:
                (folder / name).replace(target / name)
    return target


@contextmanager
def replacing(folder: Path, label: str, names: Collection[str], leave: Collection[str] = ()) -> Iterator[None]:
    """`set_aside`, around the code that writes the new results.

    If that code fails before it has written any, the old ones return. If it writes the very same, no copy stays.
    """
    target = set_aside(folder, label, names, leave)
    try:
        yield
    except BaseException:
        if target and not any((folder / name).exists() for name in names if name not in leave):
            for kept in target.iterdir():
                if kept.name not in leave:
                    kept.replace(folder / kept.name)
        raise
    finally:
        if target:
            files = [path.relative_to(target) for path in target.rglob("*") if path.is_file()]
            if len(filecmp.cmpfiles(target, folder, files, shallow=False)[0]) == len(files):
                shutil.rmtree(target)
                if not any(target.parent.iterdir()):
                    target.parent.rmdir()


@contextmanager
def own_files(folder: Path, names: Collection[str], ours: bool = False) -> Iterator[None]:
    """Around a job that writes the files `names` into a folder that has no config.yaml.

    A file that flipsafe did not write is refused, unless the folder is known to be `ours`. One that has been edited
    since is kept under earlier/.
    """
    if folder.exists() and not folder.is_dir():
        raise FlipsafeError(f"out={folder} is a file, not a folder.")
    manifest = folder / MANIFEST
    written = read_json(manifest, remedy="Choose another out.") if manifest.exists() else {}
    present = [name for name in names if (folder / name).exists()]
    for name in present:
        if not (name in written or ours):
            raise FlipsafeError(f"{folder} already holds a {name} from elsewhere. Choose another out.")
    set_aside(folder, "edited", [name for name in present if written.get(name) != file_digest(folder / name)])
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if digests := {name: file_digest(folder / name) for name in names if (folder / name).is_file()}:
            write_json(manifest, written | digests)


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
