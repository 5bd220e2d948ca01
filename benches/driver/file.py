"""A collective write of a 256 MiB array, in microseconds from opening a new file to closing it.

A case is the array's shape, the grid of ranks, and whether MPI_File_sync is included.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from . import entrants, launch, results

PROGRAMS = entrants.Programs("file/file.c", ["file-bench", "examples/file-bench"])
SHAPES = {"square": (4096, 8192), "tall": (262144, 128)}
RANKS_DOWN = {2: 1, 8: 2}
DURABILITIES = ("written", "synced")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--ranks", nargs="+", type=int, choices=RANKS_DOWN, default=RANKS_DOWN)
    parser.add_argument("--durabilities", nargs="+", choices=DURABILITIES, default=DURABILITIES)
    parser.add_argument("--directory", type=Path, help="on the file system to measure (default: the temporary one)")
    entrants.add_options(parser, PROGRAMS, rounds=1)


def run(args: argparse.Namespace, work: Path) -> None:
    field = entrants.enter(PROGRAMS, args, work)
    samples: results.Samples = {}
    with tempfile.TemporaryDirectory(dir=args.directory) as folder:
        target = Path(folder) / "array"
        for shape, ranks, durability in itertools.product(args.shapes, args.ranks, args.durabilities):
            down = RANKS_DOWN[ranks]
            case = f"{shape}_{down}x{ranks // down}_{durability}"
            samples[case] = {}
            for entrant in entrants.in_turn(field, args.rounds):
                arguments = [target, *SHAPES[shape], down, durability]
                words = launch.command(entrant, launch.one_node(ranks), work, arguments)
                outcome = launch.run(words, args.seconds, work)
                target.unlink(missing_ok=True)
                for sample in outcome.rows().values():
                    results.record(samples, entrant, {case: sample})
    results.print_table("file", samples, field)
    results.save(args.json, samples)
    results.require_every_case(samples, field, args.rounds)
