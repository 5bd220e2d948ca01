"""Writes blocks of columns to the HDF5 file FILE collectively, reads rows back, and prints the data's digests."""

import hashlib
import sys

import h5py  # type: ignore[import-not-found]
import numpy as np
from mpi4py import MPI  # type: ignore[import-not-found]

BLOCK = 96
LAYOUTS = {"contiguous": {}, "compressed": {"chunks": (32, 40), "compression": "gzip"}}

world = MPI.COMM_WORLD
edge = BLOCK * world.size
whole = np.sqrt(np.arange(edge * edge, dtype="f8")).reshape(edge, edge)
own = slice(BLOCK * world.rank, BLOCK * (world.rank + 1))

with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
    for name, layout in LAYOUTS.items():
        dataset = file.create_dataset(name, whole.shape, "f8", **layout)
        with dataset.collective:
            dataset[:, own] = whole[:, own]

with h5py.File(sys.argv[1], "r", driver="mpio", comm=world) as file:
    for name in LAYOUTS:
        dataset = file[name]
        with dataset.collective:
            assert (dataset[own] == whole[own]).all()

if world.rank == 0:
    with h5py.File(sys.argv[1], "r") as file:
        for name in LAYOUTS:
            print(name, file[name].shape, hashlib.sha256(file[name][:].tobytes()).hexdigest()[:16])
