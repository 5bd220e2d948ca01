"""How the benchmarks build and launch the entrants: Open MPI, MPICH, Intel MPI and rmpi."""
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Optional

Samples = dict[str, dict[str, list[float]]]  # {case: {entrant: [microseconds of each round]}}

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PEERS = Path(os.environ.get("PEERS", CACHE / "mpi-peers"))
ISOLATE = ["unshare", "-n", "sh", "-c",
           "ip link set lo up; ip link add v0 type veth peer name v1; ip addr add 10.99.0.1/24 dev v0;"
           ' ip link set v0 up; ip link set v1 up; exec "$@"', "sh"]
# A run that is cut short leaves no rank spinning and no file behind.
CONTAIN = ["unshare", "-pf", "--mount-proc", "sh", "-c",
           'mount -t tmpfs none /dev/shm && TMPDIR=/dev/shm exec "$@"', "sh"]
LOCAL_SSH = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
exec unshare -u sh -c 'hostname "$1"; shift; eval "$*"' sh "$@"
"""

# Each peer runs with the fastest settings found for the scenario, not with its defaults.
OPENMPI = f"{PEERS}/openmpi/bin/mpirun --allow-run-as-root --mca pml ob1 --mca btl_tcp_if_include v0"
MPICH = f"{PEERS}/mpich/bin/mpiexec"
MPICH_YIELD = "-genv MPIR_CVAR_CH4_PROGRESS_THROTTLE 1 -genv MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT 1"
INTEL = (f"env I_MPI_ROOT={PEERS}/impi PATH={PEERS}/impi/bin:/usr/bin:/bin LD_LIBRARY_PATH={PEERS}/impi/lib"
         f" FI_PROVIDER_PATH={PEERS}/impi/lib {PEERS}/impi/bin/mpiexec")
CROWD = {
    "openmpi": f"{OPENMPI} -n 8 --oversubscribe --mca btl self,sm",
    "mpich": f"{MPICH} -n 8 {MPICH_YIELD}",
    "impi": f"{INTEL} -n 8 -genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1",
    "rmpi": "-n 8",
}
SCENARIOS: dict[str, tuple[str, dict[str, str]]] = {
    "shm": ("p2p coll app", {
        "openmpi": f"{OPENMPI} -n 2 --mca btl self,sm",
        "mpich": f"{MPICH} -n 2 -bind-to core",
        "impi": f"{INTEL} -n 2",
        "rmpi": "-n 2 --bind-to core",
    }),
    # Intel MPI's barrier and allreduce still use shared memory here, so it runs p2p only.
    "tcp": ("p2p coll app", {
        "openmpi": f"{OPENMPI} -n 2 --mca btl self,tcp",
        "mpich": f"{MPICH} -n 2 -bind-to core -genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS tcp,self",
        "impi": f"{INTEL} -n 2 -genv I_MPI_FABRICS ofi -genv FI_PROVIDER tcp",
        "rmpi": "-n 2 --bind-to core --fabrics tcp",
    }),
    "crowd": ("coll app", CROWD),
    "nodes": ("coll app", {
        "openmpi": f"{OPENMPI} -n 8 -npernode 2 --host n0:2,n1:2,n2:2,n3:2 --bind-to none"
                   " --mca plm_ssh_agent WORK/ssh --mca mpi_yield_when_idle 1 --mca btl self,sm,tcp",
        "mpich": f"{MPICH} -n 8 {MPICH_YIELD} -genv MPIR_CVAR_NUM_CLIQUES 4"
                 " -genv MPIR_CVAR_CLIQUES_BY_BLOCK 1 -genv UCX_TLS tcp,self",
        "rmpi": "-n 8 -npernode 2",
    }),
    "start": ("start", CROWD),
}
PEER_NAMES = ("openmpi", "mpich", "impi")


def build_peers(work: Path, source: Path = HERE / "yardstick.c") -> None:
    """Compiles `source` into `work`, once for each peer and under its name."""
    subprocess.run([HERE / "install-peers"], check=True, stdout=sys.stderr)
    (work / "ssh").write_text(LOCAL_SSH)
    (work / "ssh").chmod(0o755)
    for peer in PEER_NAMES:
        lib = PEERS / peer / "lib"
        subprocess.run(["cc", "-O2", "-w", source, f"-I{PEERS / peer}/include", f"-L{lib}", f"-Wl,-rpath,{lib}",
                        "-Wl,--allow-shlib-undefined", "-lmpi", "-lm", "-o", work / peer], check=True)


def launch_words(name: str, ranks: int, fabric: str = "shm") -> list[str]:
    """An entrant's tuned launch of `ranks` ranks on one node. For rmpi, only the flags."""
    if ranks == 2:
        return SCENARIOS[fabric][1][name].split()
    return CROWD[name].replace("-n 8", f"-n {ranks}").split()


def run_bounded(command: list[str], seconds: float) -> tuple[str, bool]:
    """Returns what `command` printed, and whether it ended in time. Exits if it fails."""
    done = subprocess.run(ISOLATE + CONTAIN + ["timeout", "-k", "1", str(seconds)] + command,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    late = done.returncode in (124, 137, -9)
    if done.returncode and not late:
        sys.exit(f"{done.stderr[-600:]}\nfailed ({done.returncode}): {' '.join(command)[:400]}")
    return done.stdout, not late


def rows_of(output: str) -> dict[str, float]:
    """The `case,microseconds` rows in a program's output."""
    return {case: float(value) for case, value in re.findall(r"^(\w+),([\d.]+)\n", output, re.MULTILINE)}


def in_turn(names: list[str], round_: int) -> list[str]:
    """Another order for each round, so that nobody always runs first."""
    shift = round_ % len(names)
    return names[shift:] + names[:shift]


def ratio_to_best(row: dict[str, list[float]]) -> Optional[float]:
    """rmpi's median time over the best peer's, if both have one."""
    medians = {name: statistics.median(values) for name, values in row.items()}
    ours = medians.pop("rmpi", None)
    return ours / min(medians.values()) if ours and medians else None


def print_table(title: str, samples: Samples) -> None:
    names = (*PEER_NAMES, "rmpi")
    print(f"\n{title:28}" + "".join(f"{name:>12}" for name in (*names, "rmpi/best")))
    for case, row in samples.items():
        cells = [f"{statistics.median(row[name]):.3f}" if name in row else "-" for name in names]
        ratio = ratio_to_best(row)
        cells.append(f"{ratio:.2f}" if ratio else "-")
        print(f"{case:28}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
