"""The two suites that are judged by a mean in each scenario: yardstick.c and workloads.c."""

import argparse
import contextlib
import statistics
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import entrants, launch, results
from .entrants import PEER_NAMES, Entrant, Programs
from .results import Samples

LEAST_RATIO = 0.25  # In a mean against the peers, so that one huge win cannot hide the other cases.
GROUPS = ("p2p", "coll", "app")


@dataclass(frozen=True)
class Scenario:
    options: launch.Options
    groups: Sequence[str] = GROUPS
    # Where an MPI spins against another process it may take for ever, so a peer may be cut short.
    may_be_cut_short: bool = False


SCENARIOS = {
    "shm": Scenario(launch.SHM),
    "tcp": Scenario(launch.TCP),
    "ofi": Scenario(launch.OFI),
    "crowd": Scenario(launch.crowded(8), ["coll", "app"]),
    "nodes": Scenario(launch.NODES, ["coll", "app"]),
    "start": Scenario(launch.crowded(8), ["start"]),
    "wide": Scenario(launch.crowded(64), ["wide"]),
    "threads": Scenario(launch.crowded(2), ["threads"]),
    "unbound": Scenario(launch.UNBOUND, may_be_cut_short=True),
    "busy": Scenario(launch.SHM, may_be_cut_short=True),
}
SECONDS_MAX = 150
CUT_SHORT_SECONDS = 20


@dataclass(frozen=True)
class Suite:
    summary: str
    programs: Programs
    usual: Sequence[str]
    # The suite's one group of cases, in place of each scenario's.
    group: str | None = None

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        known = [*self.usual, "unbound", "busy"]

        def scenario(word: str) -> str:
            if word not in known:
                raise argparse.ArgumentTypeError(f"no scenario {word!r}; there are {', '.join(known)}")
            return word

        about = f"default: {' '.join(self.usual)}; there are also unbound and busy"
        parser.add_argument("scenarios", nargs="*", type=scenario, default=self.usual, metavar="SCENARIO", help=about)
        parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS, help="only these groups of cases")
        entrants.add_options(parser, self.programs, rounds=3, seconds=None)

    def run(self, args: argparse.Namespace, work: Path) -> None:
        everybody = entrants.enter(self.programs, args, work)
        saved: dict[str, object] = {}
        lines = [f"\n{'geometric means':16}" + "".join(f"{head:>24}" for head in results.comparisons(everybody))]
        for name in args.scenarios:
            field = [entrant for entrant in everybody if entrant.mpi in SCENARIOS[name].options]
            with busy_process() if name == "busy" else contextlib.nullcontext():
                samples = race(name, self.group, field, args, work)
            results.print_table(name, samples, everybody)
            results.require_every_case(samples, field, args.rounds)
            means, cells = {}, []
            for head, (own, rivals) in results.comparisons(everybody).items():
                ratios = results.median_ratios(samples, own, rivals)
                if not ratios:
                    cells.append("-")
                    continue
                least = LEAST_RATIO if rivals == PEER_NAMES and len(ratios) > 1 else 0
                mean, worst = mean_of(ratios.values(), least), max(ratios, key=ratios.__getitem__)
                print(f"{name}, {head}: geometric mean {mean:.2f}, worst {worst} {ratios[worst]:.2f}")
                by_case = [results.ratios(samples[case], own, rivals) for case in ratios]
                by_round = [mean_of([it.value for it in round_], least) for round_ in zip(*by_case, strict=False)]
                means[head] = {"mean": mean, "mean_of_each_round": by_round, "ratios": ratios}
                cells.append(results.spread(mean, by_round))
            saved[name] = {"samples": samples, **means}
            results.save(args.json, saved)
            lines.append(f"{name:16}" + "".join(f"{cell:>24}" for cell in cells))
        if results.comparisons(everybody):
            print(*lines, "In brackets, the range of the single rounds' means.", sep="\n")


YARDSTICK = Suite(
    "Blocking calls on contiguous buffers, of which only the last byte is touched.",
    Programs("yardstick/yardstick.c", ["examples/yardstick"]),
    ["shm", "tcp", "ofi", "crowd", "nodes", "start"],
)
WORKLOADS = Suite(
    "What applications do, with every byte written and read. rmpi enters through its C ABI.",
    Programs("workloads/workloads.c", [], ["-O3"]),
    ["shm", "tcp", "ofi", "crowd", "nodes", "wide", "threads"],
)
FORMS = Suite(
    "Halos, particles, a transpose and a nonblocking allreduce from workloads.c, and as Rust would have them.",
    Programs("workloads/workloads.c", ["forms"], ["-O3"]),
    ["shm", "tcp", "crowd", "nodes"],
    "forms",
)


def mean_of(ratios: Collection[float], least: float) -> float:
    return statistics.geometric_mean(max(ratio, least) for ratio in ratios)


def race(name: str, only: str | None, field: Sequence[Entrant], args: argparse.Namespace, work: Path) -> Samples:
    scenario = SCENARIOS[name]
    seconds = args.seconds or (CUT_SHORT_SECONDS if scenario.may_be_cut_short else SECONDS_MAX)
    samples: Samples = {}
    for entrant in entrants.in_turn(field, args.rounds):
        # Intel MPI's barrier and allreduce use shared memory even over tcp.
        offered = ["p2p"] if name in ("tcp", "ofi") and entrant.name == "impi" else scenario.groups
        groups = [only] if only else [group for group in offered if group in args.groups or group not in GROUPS]
        if not groups:
            continue
        words = launch.command(entrant, scenario.options, work, groups)
        if scenario.may_be_cut_short:
            # Line by line, so that the cases which a late peer reached still count.
            words = ["stdbuf", "-oL", *words]
        outcome = launch.run(words, seconds, work, contained=scenario.may_be_cut_short)
        if outcome.is_late:
            note = f"{name}: {entrant.name} took more than {seconds} s"
            if entrant.rmpirun or not scenario.may_be_cut_short:
                sys.exit(note)
            print(note, file=sys.stderr)
        rows = {"launch_to_exit_8": outcome.wall()} if name == "start" else outcome.rows()
        results.record(samples, entrant, rows)
    if not scenario.may_be_cut_short and {"openmpi", "mpich"} & {entrant.name for entrant in field}:
        for case, row in samples.items():
            if not row.keys() & PEER_NAMES:
                sys.exit(f"{name}: no peer has the case {case}")
    return samples


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen(["setpriv", "--pdeathsig", "KILL", "sh", "-c", "while :; do :; done"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()
