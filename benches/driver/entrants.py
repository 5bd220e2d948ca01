"""Who runs in a race, and how each is built: the three peers, and one or two builds of rmpi."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PEERS = Path(os.environ.get("PEERS", CACHE / "mpi-peers"))
PEER_NAMES = ("openmpi", "mpich", "impi")


@dataclass(frozen=True)
class Entrant:
    """A peer, or `rmpi`, `rmpi-c` or `rmpi-mpich`: a build's Rust twin, or the C program on one of its ABIs.

    The names of a second build begin with `base`.
    """

    name: str
    program: Path
    rmpirun: Path | None = None
    is_rust: bool = False

    @property
    def mpi(self) -> str:
        """Its key in a table of launch options."""
        return "rmpi" if self.rmpirun else self.name


@dataclass(frozen=True)
class Programs:
    """A suite's C source under `benches`, and the places in a build where its Rust twin may be."""

    source: str
    twins: Sequence[str]
    flags: Sequence[str] = ("-O2",)


def positive(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word} is less than 1")
    return int(word)


def add_options(parser: argparse.ArgumentParser, programs: Programs, rounds: int, seconds: float | None = 20) -> None:
    """The options that every suite takes."""
    apis = ["rust", "c", "mpich"] if programs.twins else ["c", "mpich"]
    add = parser.add_argument
    add("--build", type=Path, default=BENCHES.parent / "target/release", help="rmpi's build (default: target/release)")
    add("--base", type=Path, metavar="BUILD", help="a second build of rmpi, to enter as well")
    add(
        "--api",
        nargs="*",
        choices=apis,
        default=apis[:1],
        help=f"how rmpi enters (default: {apis[0]}; mpich: the C program as built for MPICH; none: it doesn't)",
    )
    add("--program", type=Path, help="run this in place of the Rust twin in --build")
    add("--peers", nargs="*", choices=PEER_NAMES, default=PEER_NAMES, help="none: rmpi alone")
    add("--rounds", type=positive, default=rounds, help=f"default: {rounds}")
    add("--seconds", type=float, default=seconds, help="the most that one launch may take")
    add("--json", type=Path, help="also write the samples here")


def enter(programs: Programs, args: argparse.Namespace, work: Path) -> list[Entrant]:
    """Compiles what the entrants that `args` names need into `work`."""
    compile_ = [*programs.flags, "-w", "-pthread", str(BENCHES / programs.source)]
    ours = []
    for name, build in (("rmpi", args.build), ("base", args.base)):
        if build and "rust" in args.api:
            twins = [args.program] if name == "rmpi" and args.program else [build / twin for twin in programs.twins]
            ours.append(Entrant(name, _built(*twins), _built(build / "rmpirun"), is_rust=True))
        if build and "c" in args.api:
            ours.append(Entrant(f"{name}-c", work / f"{name}-c", _built(build / "rmpirun")))
            subprocess.run([_built(build / "rmpicc"), *compile_, "-lm", "-o", str(ours[-1].program)], check=True)
        if build and "mpich" in args.api:
            ours.append(Entrant(f"{name}-mpich", work / "mpich", _built(build / "rmpirun")))
    if not ours and not args.peers:
        sys.exit("race: --api and --peers leave nobody to run")
    built_for = {*args.peers, *({"mpich"} & {*args.api})}
    if built_for:
        subprocess.run([BENCHES / "install-peers"], check=True, stdout=sys.stderr)
    for peer in built_for:
        lib = PEERS / peer / "lib"
        link = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-Wl,--allow-shlib-undefined", "-lmpi", "-lm"]
        subprocess.run(["cc", *compile_, f"-I{PEERS / peer}/include", *link, "-o", work / peer], check=True)
    return [*(Entrant(peer, work / peer) for peer in args.peers), *ours]


def _built(*places: Path) -> Path:
    for place in places:
        if place.is_file():
            return place.resolve()
    sys.exit(f"race: there is no {places[0]}; {BENCHES / 'README.md'} says how to build it")


def in_turn(entrants: Sequence[Entrant], rounds: int) -> Iterator[Entrant]:
    """Every entrant once a round, each round in another order, so that nobody always runs first."""
    for round_ in range(rounds):
        shift = round_ % len(entrants)
        yield from (*entrants[shift:], *entrants[:shift])
