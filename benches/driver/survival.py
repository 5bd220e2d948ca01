"""From the kill of one rank in 8 to a finished allreduce on the other 7, in microseconds.

Of the peers only Open MPI survives it.
"""

import argparse
from pathlib import Path

from . import entrants, launch, results

PROGRAMS = entrants.Programs("survival/survival.c", [])
CROWD = launch.crowded(8)
OPTIONS = {"openmpi": f"{CROWD['openmpi']} --with-ft ulfm", "rmpi": f"{CROWD['rmpi']} --survive"}


def add_options(parser: argparse.ArgumentParser) -> None:
    # Open MPI sometimes hangs at the exit, when it has its result.
    entrants.add_options(parser, PROGRAMS, rounds=21, seconds=5)
    parser.set_defaults(peers=["openmpi"])


def run(args: argparse.Namespace, work: Path) -> None:
    args.peers = [peer for peer in args.peers if peer in OPTIONS]
    field = entrants.enter(PROGRAMS, args, work)
    samples: results.Samples = {}
    for entrant in entrants.in_turn(field, args.rounds):
        outcome = launch.run(launch.command(entrant, OPTIONS, work, [work / "death"]), args.seconds, work)
        results.record(samples, entrant, outcome.rows())
    results.print_table("survival", samples, field)
    results.save(args.json, samples)
    results.require_every_case(samples, field, args.rounds)
