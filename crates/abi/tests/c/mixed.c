/* One rank on x86-64 and one on aarch64, whose `long double` differ. `.ci/aarch64 --mixed` runs it. */
#include "check.h"

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    double narrow = 1.5;
    long double wide = 1.5, sum = 1.5;
    MPI_Win window;
    begin();
    MPI_Allreduce(MPI_IN_PLACE, &narrow, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(narrow == 3);
    if (!strcmp(how, "allreduce")) MPI_Allreduce(&wide, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    if (!strcmp(how, "bcast")) MPI_Bcast(&wide, 1, MPI_LONG_DOUBLE, 0, WORLD);
    if (!strcmp(how, "message")) MPI_Sendrecv_replace(&wide, 1, MPI_LONG_DOUBLE, next, 0, next, 0, WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(how, "accumulate")) {
        MPI_Win_create(&sum, sizeof sum, 1, MPI_INFO_NULL, WORLD, &window);
        MPI_Win_fence(0, window);
        MPI_Accumulate(&wide, 1, MPI_LONG_DOUBLE, next, 0, 1, MPI_LONG_DOUBLE, MPI_SUM, window);
        MPI_Win_fence(0, window);
        MPI_Win_free(&window);
    }
    return end();
}
