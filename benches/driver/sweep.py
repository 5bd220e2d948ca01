"""Ping-pong, streams and collectives at every size from 1 B to 64 MiB.

Ends with the sizes at which rmpi is more than 1.2 times behind the best peer, and with its cliffs.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from . import entrants, launch, results
from .results import Samples

PROGRAMS = entrants.Programs("sweep/sweep.c", ["sweep", "examples/sweep"])
KI, MI = 1 << 10, 1 << 20
PAIR_OPS = ("pingpong", "pipeline", "stream", "duplex")
OPS = (*PAIR_OPS, "bcast", "allreduce", "alltoall", "rootbcast", "rootreduce", "rootgather")
POWERS = [1 << shift for shift in range(27)]
# The payloads at which rmpi changes protocol or algorithm.
SWITCH_POINTS = [28, 32, 384, 512, *(n * KI for n in (1, 2, 4, 8, 16, 32, 64, 128, 192, 256, 512)), MI, 4 * MI]
BEHIND = 1.2
CLIFF = 1.5  # How much more than its size a case's time may grow, or by how much it may fall.


def switch_points(op: str, ranks: int) -> list[int]:
    """With those of a node's collectives, which depend on its ranks."""
    long_output = 8 * MI // (1 if ranks == 2 else ranks)
    return SWITCH_POINTS + {
        "allreduce": [48 * KI // ranks, 32 * KI * ranks, 480 * KI * ranks, long_output],
        "bcast": [2 * long_output],
        "alltoall": [KI * ranks, 64 * KI * ranks, long_output],
    }.get(op, [])


def sizes_of(op: str, ranks: int, args: argparse.Namespace) -> list[int]:
    """Whole doubles for a sum from 8 bytes on, and whole blocks for alltoall and gather."""
    is_sum = op.endswith("reduce")
    unit = 8 if is_sum else ranks if op in ("alltoall", "rootgather") else 1
    points = switch_points(op, ranks)
    below = args.sizes or POWERS + points + [point - 1 for point in points]
    sizes = {size if is_sum and size < unit else size // unit * unit for size in below}
    if not args.sizes:
        sizes |= {(point // unit + 1) * unit for point in points}
    return sorted(size for size in sizes if max(args.min, 1) <= size <= args.max)


def sweep(fabric: str, ranks: int, field: Sequence[entrants.Entrant], args: argparse.Namespace, work: Path) -> Samples:
    ops = [op for op in args.ops if (ranks == 2 if op in PAIR_OPS else fabric == "shm")]
    # Small sizes go first, so a peer that runs out of time has covered every operation.
    cases = [(size, f"{op}_{size}") for op in ops for size in sizes_of(op, ranks, args)]
    samples: Samples = {case: {} for _, case in cases}
    options = launch.TCP if fabric == "tcp" else launch.one_node(ranks)
    for entrant in entrants.in_turn(field, args.rounds if cases else 0):
        words = launch.command(entrant, options, work, [case for _, case in sorted(cases)])
        rows = launch.run(words, args.seconds, work).rows()
        if len(rows) < len(cases):
            note = f"{entrant.name} finished {len(rows)} of {len(cases)} cases on {ranks} ranks in {args.seconds} s"
            if entrant.rmpirun:
                sys.exit(note)
            print(note, file=sys.stderr)
        results.record(samples, entrant, rows)
    return samples


def cliffs(samples: Samples, own: str) -> list[str]:
    """Judged within each round, since the machine changes more between launches than within one."""
    found = []
    for (case, row), (next_case, next_row) in itertools.pairwise(samples.items()):
        (op, size), (next_op, next_size) = case.split("_"), next_case.split("_")
        steps = {
            name: statistics.median(
                after.microseconds / before.microseconds
                for before, after in zip(row[name], next_row[name], strict=False)
            )
            for name in row
            if name in next_row
        }
        if op == next_op and not 1 / CLIFF <= steps[own] <= CLIFF * int(next_size) / int(size):
            found.append(
                f"{op} from {size} to {next_size} B, in times as long: "
                + ", ".join(f"{name} {step:.2f}" for name, step in steps.items())
            )
    return found


def byte_count(word: str) -> int:
    unit = {"K": KI, "M": MI}.get(word[-1:].upper())
    return int(word[:-1]) * unit if unit else int(word)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ops", nargs="+", choices=OPS, default=OPS)
    parser.add_argument("--ranks", nargs="+", type=entrants.positive, default=[2, 3, 5, 8])
    parser.add_argument(
        "--fabrics", nargs="+", choices=["shm", "tcp"], default=["shm", "tcp"], help="tcp runs no collectives"
    )
    parser.add_argument("--sizes", nargs="+", type=byte_count, help="these sizes only, such as 8 4K 1M")
    parser.add_argument("--min", type=byte_count, default=1, help="skip smaller sizes")
    parser.add_argument("--max", type=byte_count, default=POWERS[-1], help="skip larger sizes")
    entrants.add_options(parser, PROGRAMS, rounds=1)


def run(args: argparse.Namespace, work: Path) -> None:
    field = entrants.enter(PROGRAMS, args, work)
    jobs: dict[str, Samples] = {}
    for fabric, ranks in itertools.product(args.fabrics, args.ranks):
        if samples := sweep(fabric, ranks, field, args, work):
            jobs[f"{fabric}_{ranks}"] = samples
            results.print_table(f"{fabric}, {ranks} ranks", samples, field)
            results.save(args.json, jobs)
    for (job, samples), name in itertools.product(jobs.items(), results.ours(field)):
        ratios = results.median_ratios(samples, name)
        mean = f", geometric mean {statistics.geometric_mean(ratios.values()):.2f}" if ratios else ""
        print(f"\n{job}, {name}: {len(samples)} cases{mean}")
        for case, ratio in ratios.items():
            if ratio > BEHIND:
                print(f"  behind: {case} {ratio:.2f}")
        for cliff in cliffs(samples, name):
            print(f"  cliff: {cliff}")
