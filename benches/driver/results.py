"""Ratios, means and tables. A ratio is rmpi's time over another's, so below 1 is a win."""

import json
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .entrants import PEER_NAMES, Entrant

Row = dict[str, list[float]]  # {entrant: [microseconds of each round]}
Samples = dict[str, Row]  # {case: row}


def record(samples: Samples, entrant: Entrant, rows: Mapping[str, float]) -> None:
    for case, microseconds in rows.items():
        samples.setdefault(case, {}).setdefault(entrant.name, []).append(microseconds)


def ours(entrants: Iterable[Entrant]) -> list[str]:
    return [entrant.name for entrant in entrants if entrant.rmpirun]


def require_every_case(samples: Samples, entrants: Sequence[Entrant], rounds: int) -> None:
    """A peer may run out of time, but rmpi may not."""
    for name in ours(entrants):
        if missing := [case for case, row in samples.items() if len(row.get(name, ())) < rounds]:
            sys.exit(f"{name} did not finish {len(missing)} of {len(samples)} cases, first {missing[0]}")


def ratios(row: Row, name: str, rivals: Sequence[str] = PEER_NAMES) -> list[float]:
    """`name`'s ratio in each round to the rival with the best median; none if either has no time.

    The machine changes more between rounds than within one. If somebody missed a round, the only ratio is that of
    the medians.
    """
    medians = {rival: statistics.median(row[rival]) for rival in rivals if rival in row}
    if name not in row or not medians:
        return []
    best = min(medians, key=medians.__getitem__)
    if len(row[name]) != len(row[best]):
        return [statistics.median(row[name]) / medians[best]]
    return [own / theirs for own, theirs in zip(row[name], row[best], strict=True)]


def median_ratios(samples: Samples, name: str, rivals: Sequence[str] = PEER_NAMES) -> dict[str, float]:
    return {case: statistics.median(found) for case, row in samples.items() if (found := ratios(row, name, rivals))}


def comparisons(entrants: Sequence[Entrant]) -> dict[str, tuple[str, Sequence[str]]]:
    """By heading, an entrant and its rivals: each of ours and the peers, then each build and the base."""
    names = ours(entrants)
    found: dict[str, tuple[str, Sequence[str]]] = {}
    if len(names) < len(entrants):
        found |= {f"{name}/best": (name, PEER_NAMES) for name in names}
    for name, base in (("rmpi", "base"), ("rmpi-c", "base-c")):
        if base in names:
            found[f"{name}/base"] = (name, [base])
    return found


def spread(middle: float, values: Sequence[float]) -> str:
    return f"{middle:.2f} ({min(values):.2f} to {max(values):.2f})"


def print_table(title: str, samples: Samples, entrants: Sequence[Entrant]) -> None:
    """Median microseconds, then the median and range of each ratio over the rounds."""
    names, compared = [entrant.name for entrant in entrants], comparisons(entrants)
    print(f"\n{title:26}" + "".join(f"{name:>13}" for name in names) + "".join(f"{head:>24}" for head in compared))
    for case, row in samples.items():
        times = [f"{statistics.median(row[name]):.3f}" if name in row else "-" for name in names]
        rounds = [ratios(row, name, rivals) for name, rivals in compared.values()]
        cells = [spread(statistics.median(found), found) if found else "-" for found in rounds]
        print(f"{case:26}" + "".join(f"{time:>13}" for time in times) + "".join(f"{cell:>24}" for cell in cells))
    sys.stdout.flush()


def save(path: Path | None, results: object) -> None:
    if path:
        path.write_text(json.dumps(results, indent=1))
