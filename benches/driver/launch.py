"""Each MPI's tuned launch options, and running one launch in isolation."""

import itertools
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import distance
from .entrants import PEERS, Entrant
from .results import Sample

Options = Mapping[str, str]  # By MPI. `WORK` stands for the race's directory.

LAUNCHERS = {
    "openmpi": [
        f"{PEERS}/openmpi/bin/mpirun",
        *"--allow-run-as-root --mca pml ob1 --mca btl_tcp_if_include v0".split(),
    ],
    "mpich": [f"{PEERS}/mpich/bin/mpiexec"],
    "impi": [
        "env",
        f"I_MPI_ROOT={PEERS}/impi",
        f"PATH={PEERS}/impi/bin:/usr/bin:/bin",
        f"LD_LIBRARY_PATH={PEERS}/impi/lib",
        f"FI_PROVIDER_PATH={PEERS}/impi/lib",
        f"{PEERS}/impi/bin/mpiexec",
    ],
}

# Each peer runs with the fastest settings found for the scenario, not with its defaults.
MPICH_YIELD = "-genv MPIR_CVAR_CH4_PROGRESS_THROTTLE 1 -genv MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT 1"
SHM: Options = {
    "openmpi": "-n 2 --mca btl self,sm",
    "mpich": "-n 2 -bind-to core",
    "impi": "-n 2",
    "rmpi": "-n 2 --bind-to core",
}
UNBOUND: Options = {
    "openmpi": "-n 2 --mca btl self,sm --bind-to none",
    "mpich": "-n 2 -bind-to none",
    "impi": "-n 2 -genv I_MPI_PIN 0",
    "rmpi": "-n 2 --bind-to none",
}
TCP: Options = {
    "openmpi": "-n 2 --mca btl self,tcp",
    "mpich": "-n 2 -bind-to core -genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS tcp,self",
    "impi": "-n 2 -genv I_MPI_FABRICS ofi -genv FI_PROVIDER tcp",
    "rmpi": "-n 2 --bind-to core --fabrics tcp",
}
# All on libfabric's tcp provider. rmpi loads the library that MPICH does; Intel MPI needs its own.
OFI: Options = {
    "mpich": "-n 2 -bind-to core -genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp",
    "impi": TCP["impi"],
    "rmpi": f"-n 2 --bind-to core --fabrics ofi -x FI_PROVIDER=tcp -x RMPI_LIBFABRIC={PEERS}/mpich/lib/libfabric.so.1",
}
NODES: Options = {
    "openmpi": "-n 8 -npernode 2 --host n0:2,n1:2,n2:2,n3:2 --bind-to none"
    " --mca plm_ssh_agent WORK/ssh --mca mpi_yield_when_idle 1 --mca btl self,sm,tcp",
    "mpich": f"-n 8 {MPICH_YIELD} -genv MPIR_CVAR_NUM_CLIQUES 4"
    " -genv MPIR_CVAR_CLIQUES_BY_BLOCK 1 -genv UCX_TLS tcp,self",
    "rmpi": "-n 8 -npernode 2",
}

# Gives Open MPI hosts that are this machine under other names.
LOCAL_SSH = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
exec unshare -u sh -c 'hostname "$1"; shift; eval "$*"' sh "$@"
"""
PRIVATE_NETWORK = (
    "ip link set lo up; ip link add v0 type veth peer name v1; ip addr add 10.99.0.1/24 dev v0;"
    ' ip link set v0 up; ip link set v1 up; exec "$@"'
)
PRIVATE_SHM = 'mount -t tmpfs none /dev/shm && TMPDIR=/dev/shm exec "$@"'
# Inside the namespaces, so that making them is not timed.
TIMER = 's=$EPOCHREALTIME; "$@" && echo "wall $s $EPOCHREALTIME"'


def crowded(ranks: int) -> Options:
    """One node whose ranks, or their threads, outnumber the cores."""
    return {
        "openmpi": f"-n {ranks} --oversubscribe --mca btl self,sm",
        "mpich": f"-n {ranks} {MPICH_YIELD}",
        "impi": f"-n {ranks} -genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1",
        "rmpi": f"-n {ranks}",
    }


def one_node(ranks: int) -> Options:
    return SHM if ranks == 2 else crowded(ranks)


def command(entrant: Entrant, options: Options, work: Path, arguments: Sequence[object] = ()) -> list[str]:
    if "WORK/ssh" in options[entrant.mpi]:
        (work / "ssh").write_text(LOCAL_SSH)
        (work / "ssh").chmod(0o755)
    launcher = [str(entrant.rmpirun)] if entrant.rmpirun else LAUNCHERS[entrant.name]
    flags = [word.replace("WORK", str(work)) for word in shlex.split(options[entrant.mpi])]
    return [*launcher, *flags, str(entrant.program), *map(str, arguments)]


@dataclass(frozen=True)
class Line:
    text: str
    distance: float | None  # While the work was done that it reports.


@dataclass(frozen=True)
class Outcome:
    lines: Sequence[Line]
    is_late: bool

    def find(self, pattern: str) -> Iterator[tuple[re.Match[str], float | None]]:
        """Each line that has `pattern`, with its distance."""
        return ((found, line.distance) for line in self.lines if (found := re.search(pattern, line.text)))

    def rows(self) -> dict[str, Sample]:
        """The `case,microseconds` rows of the output."""
        return {row[1]: Sample(float(row[2]), distance) for row, distance in self.find(r"^(\w+),([\d.]+)\n")}

    def wall(self) -> Sample:
        began, ended = self.lines[-1].text.replace(",", ".").split()[-2:]
        return Sample((float(ended) - float(began)) * 1e6, self.lines[-1].distance)


def run(words: Sequence[str], seconds: float, work: Path, contained: bool = True) -> Outcome:
    """Runs one launch, and exits if it fails. One that is `contained` and cut short leaves no rank or file."""
    wrappers = ["unshare", "-n", "sh", "-c", PRIVATE_NETWORK, "sh"]
    if contained:
        wrappers += ["unshare", "-pf", "--mount-proc", "sh", "-c", PRIVATE_SHM, "sh"]
    wrappers += ["bash", "-c", TIMER, "bash", "timeout", "-k", "2", str(seconds)]
    with distance.logged(work) as log, tempfile.TemporaryFile("w+") as errors:
        texts, times = [], [time.monotonic()]
        with subprocess.Popen(
            [*wrappers, *words], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as launch:
            for text in launch.stdout or ():
                texts.append(text)
                times.append(time.monotonic())
        is_late = launch.returncode in (124, 137, -9)
        if launch.returncode and not is_late:
            errors.seek(0)
            sys.exit(f"{errors.read()[-600:]}\nfailed ({launch.returncode}): {shlex.join(words)[:400]}")
    # The first half of the time before a line goes on starting and warming up.
    distances = (log.during((began + ended) / 2, ended) for began, ended in itertools.pairwise(times))
    return Outcome(list(map(Line, texts, distances)), is_late)
