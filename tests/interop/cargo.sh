# shellcheck shell=bash
# Sets cargo up for builds outside our workspace. Source it from the repository's root.

# They must not share our target directory: cargo would build rmpi again for them, and the other
# libmpi_abi would replace ours, since its file name has no hash.
export CARGO_TARGET_DIR=$PWD/target/ci/interop
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
# rsmpi's build script looks for a C MPI, and must find none.
export MPICC=no-mpicc MPICH_NO_PKG_CONFIG=1 OMPI_NO_PKG_CONFIG=1
unset LD_LIBRARY_PATH MPI_PKG_CONFIG CRAY_MPICH_DIR
