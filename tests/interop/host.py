"""Hands mpi4py's communicators to the Rust library at the given path.

With a second argument it loads the library too late, and expects to be told so.
"""

import ctypes
import sys

is_late = len(sys.argv) > 2
if is_late:
    from mpi4py import MPI
library = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
from mpi4py import MPI  # noqa: E402, F811

library.sum_of_ranks.argtypes = [ctypes.c_void_p]
library.latest_error.restype = ctypes.c_char_p

world = MPI.COMM_WORLD
for comm in world, world.Split(0, -world.rank):
    total = library.sum_of_ranks(comm.handle)
    if is_late:
        assert total == -1 and b"has initialised another copy" in library.latest_error()
        assert b"RTLD_GLOBAL" in library.latest_error()
    else:
        assert total == comm.allreduce(comm.rank), library.latest_error()
        got = (ctypes.c_int * 1)()
        comm.Recv([got, MPI.INT], tag=7)
        assert got[0] == (comm.rank - 1) % comm.size
if world.rank == 0:
    print("ok")
