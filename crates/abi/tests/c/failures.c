/* ULFM's calls. The last of four ranks dies. */
#define _POSIX_C_SOURCE 200809L
#include <mpi-ext.h>
#include <signal.h>

#include "check.h"

static void wildcards_stall_until_the_death_is_acknowledged(MPI_Request *pending, int *value) {
    MPI_Status status;
    int flag, count;
    CHECK(MPI_Wait(pending, &status) == MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(MPI_Test(pending, &flag, &status) == MPIX_ERR_PROC_FAILED_PENDING && !flag);
    CHECK(MPI_Waitall(1, pending, &status) == MPI_ERR_IN_STATUS);
    CHECK(status.MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING && *pending != MPI_REQUEST_NULL);
    CHECK(MPI_Recv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &status) == MPIX_ERR_PROC_FAILED);

    flag = ~(1 << rank);
    CHECK(MPIX_Comm_agree(WORLD, &flag) == MPIX_ERR_PROC_FAILED && flag == ~7);
    CHECK(!MPIX_Comm_ack_failed(WORLD, size, &count) && count == 1);
    CHECK(!MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 0, WORLD));
    CHECK(!MPI_Wait(pending, &status) && *value == (rank + 2) % 3);
}

static void the_dead_is_named(void) {
    MPI_Group failed, all;
    int first = 0, dead, count;
    char text[MPI_MAX_ERROR_STRING];
    CHECK(!MPIX_Comm_get_failed(WORLD, &failed) && !MPI_Group_size(failed, &count) && count == 1);
    MPI_Comm_group(WORLD, &all);
    CHECK(!MPI_Group_translate_ranks(failed, 1, &first, all, &dead) && dead == 3);
    MPI_Group_free(&failed), MPI_Group_free(&all);
    CHECK(MPI_Send(&rank, 1, MPI_INT, 3, 0, WORLD) == MPIX_ERR_PROC_FAILED);
    MPI_Error_string(MPIX_ERR_PROC_FAILED, text, &count);
    CHECK(strstr(text, "lost contact with rank 3"));
}

int main(void) {
    MPI_Request pending, barrier, agreeing;
    MPI_Comm survivors;
    MPI_Win window;
    int value, flag, sum, *part;
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &part, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &barrier);
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &pending);
    flag = 1, MPIX_Comm_agree(WORLD, &flag);
    if (rank == 3) raise(SIGKILL);

    CHECK(MPI_Start(&barrier) || MPI_Wait(&barrier, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
    CHECK(MPI_Win_fence(0, window) == MPIX_ERR_PROC_FAILED);
    wildcards_stall_until_the_death_is_acknowledged(&pending, &value);
    the_dead_is_named();
    flag = 6 + rank % 2;
    CHECK(!MPIX_Comm_iagree(WORLD, &flag, &agreeing));
    CHECK(!MPI_Wait(&agreeing, MPI_STATUS_IGNORE) && flag == 6);

    if (rank == 0) CHECK(!MPIX_Comm_revoke(WORLD));
    CHECK(MPI_Recv(&value, 1, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE) == MPIX_ERR_REVOKED);
    CHECK(!MPIX_Comm_is_revoked(WORLD, &flag) && flag);
    CHECK(!MPI_Error_class(MPIX_ERR_REVOKED, &flag) && flag == MPIX_ERR_REVOKED);
    CHECK(!MPIX_Comm_shrink(WORLD, &survivors));
    CHECK(!MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, survivors) && sum == 3);
    MPI_Comm_free(&survivors), MPI_Request_free(&barrier);
    CHECK(MPI_Win_free(&window) == MPIX_ERR_PROC_FAILED);
    return end();
}
