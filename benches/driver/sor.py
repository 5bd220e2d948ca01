"""A whole solver: examples/sor against sor.c, in microseconds a sweep. The residuals must agree."""

import argparse
import itertools
import sys
from pathlib import Path

from . import entrants, launch, results

PROGRAMS = entrants.Programs("sor/sor.c", ["examples/sor"])
ITERATIONS = {64: 50000, 256: 5000, 4096: 20}
LAST_LINE = r"after (\d+) iterations: residual (\S+), (\S+) s"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sizes", nargs="+", type=int, choices=ITERATIONS, default=ITERATIONS)
    parser.add_argument("--ranks", nargs="+", type=entrants.positive, default=[2, 8])
    entrants.add_options(parser, PROGRAMS, rounds=1)


def run(args: argparse.Namespace, work: Path) -> None:
    field = entrants.enter(PROGRAMS, args, work)
    samples: results.Samples = {}
    for size, ranks in itertools.product(args.sizes, args.ranks):
        case = f"sor_{size}_on_{ranks}"
        samples[case] = {}
        residuals: dict[str, float] = {}
        for entrant in entrants.in_turn(field, args.rounds):
            arguments = ["--size", size, "--iterations", ITERATIONS[size], *["--tolerance", 0] * entrant.is_rust]
            words = launch.command(entrant, launch.one_node(ranks), work, arguments)
            for found, distance in launch.run(words, args.seconds, work).find(LAST_LINE):
                residuals[entrant.name] = float(found[2])
                microseconds = float(found[3]) / int(found[1]) * 1e6
                results.record(samples, entrant, {case: results.Sample(microseconds, distance)})
            if len(set(residuals.values())) > 1:
                sys.exit(f"the residuals differ at size {size} on {ranks} ranks: {residuals}")
    results.print_table("sor", samples, field)
    results.save(args.json, samples)
    results.require_every_case(samples, field, args.rounds)
