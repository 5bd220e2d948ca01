"""Puts, gets and atomics on two ranks, in microseconds an access.

Exits with 1 if rmpi is slower than the best peer in any case.
"""

import argparse
import sys
from pathlib import Path

from . import entrants, launch, results

PROGRAMS = entrants.Programs("one_sided/one_sided.c", ["one-sided", "examples/one-sided"])
# On one host Open MPI's windows use shared memory, whatever carries its messages. So it gets two hosts, and
# taskset, since each host would bind to its first core.
OPENMPI_TCP = (
    f"{launch.TCP['openmpi']} --host n0,n1 --bind-to none --mca plm_ssh_agent WORK/ssh --mca osc rdma"
    """ sh -c 'exec taskset -c "$OMPI_COMM_WORLD_RANK" "$0"'"""
)
FABRICS = {"shm": launch.SHM, "tcp": {**launch.TCP, "openmpi": OPENMPI_TCP}}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fabrics", nargs="+", choices=FABRICS, default=FABRICS)
    entrants.add_options(parser, PROGRAMS, rounds=3)


def run(args: argparse.Namespace, work: Path) -> None:
    field = entrants.enter(PROGRAMS, args, work)
    saved: dict[str, results.Samples] = {}
    slower = []
    for fabric in args.fabrics:
        samples = saved[fabric] = {}
        for entrant in entrants.in_turn(field, args.rounds):
            outcome = launch.run(launch.command(entrant, FABRICS[fabric], work), args.seconds, work)
            if outcome.is_late:
                sys.exit(f"{entrant.name} took more than {args.seconds} s on {fabric}")
            results.record(samples, entrant, outcome.rows())
        results.print_table(fabric, samples, field)
        results.save(args.json, saved)
        for name in ("rmpi", "rmpi-c"):
            ratios = results.median_ratios(samples, name)
            slower += [f"{name} in {case} on {fabric}" for case, ratio in ratios.items() if ratio > 1]
    if slower:
        sys.exit(f"slower than the best peer: {', '.join(slower)}")
