/* Every rank prints a line, and then rank 1 dies without flushing anything. */
#include <signal.h>

#include "check.h"

int main(void) {
    begin();
    printf("reached %d\n", rank);
    MPI_Barrier(WORLD);
    if (rank == 1) raise(SIGKILL);
    MPI_Barrier(WORLD);
    return end();
}
