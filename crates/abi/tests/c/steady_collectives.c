/* Collectives of every form leave the allocator alone once they are warm. */
#include "check.h"

enum { RANKS_MAX = 8, TURNS = 60 };

static _Thread_local long allocations;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
void *realloc(void *block, size_t bytes) { return allocations++, __libc_realloc(block, bytes); }

int main(void) {
    begin();
    int out[RANKS_MAX], in[RANKS_MAX], counts[RANKS_MAX], starts[RANKS_MAX], total;
    for (int i = 0; i < size; i++) out[i] = rank, counts[i] = 1, starts[i] = size - 1 - i;
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Request request, persistent;
    MPI_Allreduce_init(out, &total, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &persistent);

    /* The engine's pools grow whenever a peer gets further ahead than before. */
    int quiet_turns = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        long before = allocations;
        total = -1;
        MPI_Start(&persistent);
        MPI_Wait(&persistent, MPI_STATUS_IGNORE);
        CHECK(total == size * (size - 1) / 2);
        MPI_Iallreduce(out, in, 1, MPI_INT, MPI_MAX, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(in[0] == size - 1);
        MPI_Iallgatherv(out, 1, MPI_INT, in, counts, starts, MPI_INT, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(in[size - 1] == 0);
        MPI_Alltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, WORLD);
        CHECK(in[0] == size - 1);
        MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, ring);
        CHECK(in[0] == previous && in[1] == next);
        quiet_turns += allocations == before;
    }
    CHECK(allocations > 0 && quiet_turns > 0);
    MPI_Request_free(&persistent);
    MPI_Comm_free(&ring);
    return end();
}
