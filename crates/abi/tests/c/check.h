/* What the test programs share. Each checks its own answers, and prints "ok" on rank 0. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (condition) break;                                                             \
        fprintf(stderr, "rank %d: %s:%d: not %s\n", rank, __FILE__, __LINE__, #condition); \
        MPI_Abort(WORLD, 99);                                                             \
    } while (0)

static int rank, size, next, previous;

static inline void begin(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
}

static inline int end(void) {
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
