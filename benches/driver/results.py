"""Ratios, means and tables. A ratio is rmpi's time over another's, so below 1 is a win."""

import json
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .distance import are_alike
from .entrants import PEER_NAMES, Entrant


class Sample(NamedTuple):
    microseconds: float
    distance: float | None


class Ratio(NamedTuple):
    value: float
    is_like_for_like: bool


Row = dict[str, list[Sample]]  # {entrant: [its sample of each round]}
Samples = dict[str, Row]  # {case: row}
UNLIKE_MARK = "?"


def record(samples: Samples, entrant: Entrant, rows: Mapping[str, Sample]) -> None:
    for case, sample in rows.items():
        samples.setdefault(case, {}).setdefault(entrant.name, []).append(sample)


def median_time(samples: Iterable[Sample]) -> float:
    return statistics.median(sample.microseconds for sample in samples)


def ours(entrants: Iterable[Entrant]) -> list[str]:
    return [entrant.name for entrant in entrants if entrant.rmpirun]


def require_every_case(samples: Samples, entrants: Sequence[Entrant], rounds: int) -> None:
    """A peer may run out of time, but rmpi may not."""
    for name in ours(entrants):
        if missing := [case for case, row in samples.items() if len(row.get(name, ())) < rounds]:
            sys.exit(f"{name} did not finish {len(missing)} of {len(samples)} cases, first {missing[0]}")


def ratios(row: Row, name: str, rivals: Sequence[str] = PEER_NAMES) -> list[Ratio]:
    """`name`'s ratio in each round to the best rival; none if either has no time.

    A rival's time is the median of its rounds at a like distance. If some rival has no such round, nobody knows who
    is best there, and each counts with all its rounds.
    """
    theirs = [row[rival] for rival in rivals if rival in row]

    def ratio(own: Sample) -> Ratio:
        alike = [[sample for sample in rounds if are_alike(sample.distance, own.distance)] for rounds in theirs]
        return Ratio(own.microseconds / min(map(median_time, alike if all(alike) else theirs)), all(alike))

    return list(map(ratio, row.get(name, ()))) if theirs else []


def trusted(found: Sequence[Ratio]) -> list[float]:
    """Those that compare like with like, if any do."""
    return [ratio.value for ratio in found if ratio.is_like_for_like] or [ratio.value for ratio in found]


def median_ratios(samples: Samples, name: str, rivals: Sequence[str] = PEER_NAMES) -> dict[str, float]:
    found = {case: trusted(ratios(row, name, rivals)) for case, row in samples.items()}
    return {case: statistics.median(values) for case, values in found.items() if values}


def comparisons(entrants: Sequence[Entrant]) -> dict[str, tuple[str, Sequence[str]]]:
    """By heading, an entrant and its rivals: each of ours and the peers, each build and the base, each API and C."""
    names = ours(entrants)
    found: dict[str, tuple[str, Sequence[str]]] = {}
    if len(names) < len(entrants):
        found |= {f"{name}/best": (name, PEER_NAMES) for name in names}
    for name, base in (("rmpi", "base"), ("rmpi-c", "base-c"), ("rmpi-mpich", "base-mpich")):
        if base in names:
            found[f"{name}/base"] = (name, [base])
    for name in ("rmpi", "rmpi-mpich"):
        if {name, "rmpi-c"} <= {*names}:
            found[f"{name}/rmpi-c"] = (name, ["rmpi-c"])
    return found


def spread(middle: float, values: Sequence[float]) -> str:
    return f"{middle:.2f} ({min(values):.2f} to {max(values):.2f})"


def ratio_cell(found: Sequence[Ratio]) -> str:
    if not found:
        return "-"
    mark = "" if any(ratio.is_like_for_like for ratio in found) else UNLIKE_MARK
    return mark + spread(statistics.median(trusted(found)), trusted(found))


def distance_cell(samples: Samples, name: str) -> str:
    """From the lowest tenth to the highest, since an interrupt can stretch any one measurement."""
    found = sorted(sample.distance for row in samples.values() for sample in row.get(name, ()) if sample.distance)
    return f"{found[len(found) // 10]:.2f}-{found[-1 - len(found) // 10]:.2f}" if found else "-"


def print_table(title: str, samples: Samples, entrants: Sequence[Entrant]) -> None:
    """Median microseconds, then the median and range of each ratio over the rounds."""

    def print_row(first: str, times: Iterable[str], cells: Iterable[str]) -> None:
        print(f"{first:26}" + "".join(f"{time:>13}" for time in times) + "".join(f"{cell:>24}" for cell in cells))

    names, compared, has_unlike = [entrant.name for entrant in entrants], comparisons(entrants), False
    print()
    print_row(title, names, compared)
    for case, row in samples.items():
        cells = [ratio_cell(ratios(row, name, rivals)) for name, rivals in compared.values()]
        has_unlike |= any(cell.startswith(UNLIKE_MARK) for cell in cells)
        print_row(case, (f"{median_time(row[name]):.3f}" if name in row else "-" for name in names), cells)
    print_row("(the cores' distance)", (distance_cell(samples, name) for name in names), ())
    if has_unlike:
        print(f"{UNLIKE_MARK} No round found all of them at a like distance. Run more rounds.")
    sys.stdout.flush()


def save(path: Path | None, results: object) -> None:
    if path:
        path.write_text(json.dumps(results, indent=1))
