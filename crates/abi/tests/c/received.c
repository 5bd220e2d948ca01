/* It branches on long messages that arrive in fresh memory, for valgrind to judge. */
#include "check.h"

int main(void) {
    enum { COUNT = 1 << 20 };
    begin();
    for (int round = 0; round < 10; round++) {
        int *values = rank ? malloc(COUNT * sizeof(int)) : calloc(COUNT, sizeof(int));
        MPI_Barrier(WORLD);
        if (rank == 0) MPI_Send(values, COUNT, MPI_INT, 1, 0, WORLD);
        else MPI_Recv(values, COUNT, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i += 1024) CHECK(values[i] == 0);
        free(values);
    }
    return end();
}
