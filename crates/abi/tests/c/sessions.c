/* It never calls MPI_Init, and opens a session again after the last was closed. */
#include "check.h"

int main(void) {
    for (int round = 0; round < 2; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        int total;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "sessions", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, comm);
        CHECK(total == size * (size - 1) / 2);
        MPI_Comm_free(&comm), MPI_Group_free(&group), MPI_Session_finalize(&session);
    }
    if (rank == 0) puts("ok");
}
