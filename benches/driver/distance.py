"""The distance between the cores while a launch runs: the microseconds that a cache line takes from one to the other.

A host may move a virtual machine's cores at any time, and most of all when they idle. So a measurement before or after
a launch says little, and distance.c samples all through it.
"""

import contextlib
import functools
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# Cores that share a cache and cores that do not differ by four times or more.
ALIKE_FACTOR = 2


def are_alike(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and max(one, other) < ALIKE_FACTOR * min(one, other)


@dataclass
class Log:
    """Distances by the monotonic clock."""

    points: dict[float, float] = field(default_factory=dict)

    def during(self, began: float, ended: float) -> float | None:
        """The median distance in that time, or else the nearest in time."""
        if within := [distance for time, distance in self.points.items() if began <= time <= ended]:
            return statistics.median_low(within)
        return self.points[min(self.points, key=lambda time: abs(time - ended))] if self.points else None


@functools.cache
def _probe(work: Path) -> Path | None:
    program = work / "distance"
    subprocess.run(["cc", "-O2", "-pthread", Path(__file__).with_suffix(".c"), "-o", program], check=True)
    trial = subprocess.run([program], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if trial.returncode:
        print(f"race: cannot measure the cores' distance: {trial.stderr.strip()}", file=sys.stderr)
        return None
    return program


@contextlib.contextmanager
def logged(work: Path) -> Iterator[Log]:
    """The log is filled when the block ends. It stays empty where the probe cannot run."""
    log, probe = Log(), _probe(work)
    with tempfile.TemporaryFile("w+") as rows:
        with subprocess.Popen([probe], stdin=subprocess.PIPE, stdout=rows) if probe else contextlib.nullcontext():
            yield log
        rows.seek(0)
        log.points = {float(time): float(distance) for time, distance in map(str.split, rows)}
