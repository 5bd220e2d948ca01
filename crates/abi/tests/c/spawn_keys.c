/* It fills the universe with copies of itself, on the hosts of the file that its argument names. */
#include "check.h"

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Info info;
    int *universe, is_set, children, class;
    begin();
    MPI_Comm_get_parent(&other);
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &universe, &is_set);
    if (argc == 1) {
        CHECK(is_set && *universe == size + 1);
        CHECK(!strcmp(getenv("FIRST"), "a=b") && !strcmp(getenv("SECOND"), "c"));
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }
    CHECK(is_set && *universe == 3);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Info_create(&info);
    MPI_Info_set(info, "env", "FIRST=a=b\nSECOND=c");
    MPI_Info_set(info, "hostfile", "/nonexistent");
    MPI_Error_class(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, info, 0, WORLD, &other, MPI_ERRCODES_IGNORE), &class);
    CHECK(class == MPI_ERR_SPAWN);
    MPI_Info_set(info, "hostfile", argv[1]);
    CHECK(!MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, *universe, info, 0, WORLD, &other, MPI_ERRCODES_IGNORE));
    MPI_Comm_remote_size(other, &children);
    CHECK(children == 3);
    MPI_Info_free(&info);
    MPI_Comm_disconnect(&other);
    return end();
}
