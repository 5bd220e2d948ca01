/* A C program that hands communicators to the Rust library. With an argument, it expects to have been
 * linked in the wrong order. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int sum_of_ranks(MPI_Comm comm);
const char *latest_error(void);

static int is_refused(MPI_Comm comm, const char *words) {
    return sum_of_ranks(comm) == -1 && strstr(latest_error(), words);
}

static void share(MPI_Comm comm) {
    int rank, size, got;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    assert(sum_of_ranks(comm) == size * (size - 1) / 2);
    MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 7, comm, MPI_STATUS_IGNORE);
    assert(got == (rank + size - 1) % size);
}

static void pass_bad_handles(int rank, int size) {
    MPI_Comm comm, freed, inter;
    MPI_Request request;
    assert(is_refused(MPI_COMM_NULL, "is null") && is_refused(NULL, "is null"));
    assert(is_refused((MPI_Comm)MPI_INT, "is no communicator"));
    /* MPICH's own MPI_COMM_WORLD, which is no address. */
    assert(is_refused((MPI_Comm)0x44000000, "another MPI"));

    /* The request keeps the object alive, but the handle is gone. */
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Ibarrier(freed = comm, &request);
    MPI_Comm_free(&comm);
    assert(is_refused(freed, "was freed"));
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    if (size == 1) return;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &comm);
    MPI_Intercomm_create(comm, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &inter);
    assert(is_refused(inter, "MPI_Intercomm_merge"));
}

int main(int count, char **words) {
    int rank, size;
    MPI_Comm reversed;
    assert(is_refused(MPI_COMM_WORLD, "MPI_Init has not been called"));
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    if (count > 1) {
        assert(is_refused(MPI_COMM_WORLD, "has initialised another copy"));
        assert(is_refused(reversed, "link the library before libmpi_abi"));
    } else {
        share(MPI_COMM_WORLD), share(MPI_COMM_SELF), share(reversed);
        pass_bad_handles(rank, size);
    }
    MPI_Finalize();
    if (rank == 0) puts("ok");
}
