/* It spawns itself, and the two jobs then meet again through a published port. */
#include "check.h"

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME], *arguments[] = {"two words", NULL};
    int codes[2] = {-1, -1}, total;
    MPI_Comm other, again;
    begin();
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        CHECK(argc == 2 && !strcmp(argv[1], arguments[0]));
        MPI_Barrier(other);
        MPI_Lookup_name("a/service", MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &again);
        MPI_Allreduce(&size, &total, 1, MPI_INT, MPI_SUM, again);
        MPI_Comm_disconnect(&again), MPI_Comm_disconnect(&other);
        MPI_Comm_get_parent(&other);
        CHECK(other == MPI_COMM_NULL);
        return MPI_Finalize();
    }
    MPI_Comm_spawn(argv[0], arguments, 2, MPI_INFO_NULL, 0, WORLD, &other, codes);
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("a/service", MPI_INFO_NULL, port);
    MPI_Barrier(other);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &again);
    MPI_Allreduce(&size, &total, 1, MPI_INT, MPI_SUM, again);
    CHECK(total == 4 && codes[1] == MPI_SUCCESS);
    if (rank == 0) MPI_Unpublish_name("a/service", MPI_INFO_NULL, port), MPI_Close_port(port);
    MPI_Comm_disconnect(&again), MPI_Comm_disconnect(&other);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(rank || MPI_Lookup_name("a/service", MPI_INFO_NULL, port) == MPI_ERR_NAME);
    return end();
}
