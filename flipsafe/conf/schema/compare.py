"""The keys of `flipsafe compare`."""

from dataclasses import dataclass

from flipsafe.errors import FlipsafeError


@dataclass
class CompareConfig:
    runs: str | None = None  # a folder with run folders anywhere under it, such as the `out` of a sweep
    out: str | None = None  # by default compare/ in that folder

    def check(self) -> None:
        if not self.runs:
            raise FlipsafeError("Name what to compare: runs=<folder that holds the runs>.")
