/* Microseconds from the SIGKILL of a rank to a finished allreduce on all that are left.
 * The argument names a file through which the victim tells when it died. */
#include <fcntl.h>
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { WARM_CALLS = 200 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
    int rank, size, one = 1, sum, file = open(argv[1], O_RDWR | O_CREAT, 0600);
    double died, recovered, last;
    MPI_Comm comm, survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);

    for (int call = 0; MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS; call++)
        if (call == WARM_CALLS && rank == size / 2) {
            died = now();
            if (pwrite(file, &died, sizeof died, 0) == sizeof died) raise(SIGKILL);
        }
    MPIX_Comm_revoke(comm);
    if (MPIX_Comm_shrink(comm, &survivors) || MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, survivors))
        return 1;
    recovered = now();

    if (sum != size - 1 || pread(file, &died, sizeof died, 0) != sizeof died) return 1;
    MPI_Reduce(&recovered, &last, 1, MPI_DOUBLE, MPI_MAX, 0, survivors);
    if (rank == 0) printf("recovery,%.1f\n", last - died), fflush(stdout);
    return MPI_Finalize();
}
