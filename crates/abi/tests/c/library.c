/* A library for a Rust host. It sends to the next rank, whose Rust side receives. */
#include <mpi.h>

int sum_of_ranks(MPI_Comm comm) {
    int initialized, rank, size, sum;
    MPI_Initialized(&initialized);
    if (!initialized) return -1;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 7, comm);
    return sum;
}
