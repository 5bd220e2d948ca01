/* Names that the ABI lacks. */
#include "check.h"

static int handled;

static void note(MPI_Comm *comm, int *code, ...) { (void)comm, handled = *code; }

static void check_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper) {
    MPI_Aint lb, ub, extent;
    MPI_Type_lb(type, &lb), MPI_Type_ub(type, &ub), MPI_Type_extent(type, &extent);
    CHECK(lb == lower && ub == upper && extent == upper - lower);
}

static void datatypes(void) {
    int values[4] = {1, 2, 3, 4}, got[2];
    MPI_Aint at[2];
    MPI_Datatype type, spaced;
    MPI_Address(values, at), MPI_Address(values + 1, at + 1);
    CHECK(at[1] - at[0] == sizeof(int));
    MPI_Type_hvector(2, 1, 16, MPI_INT, &type), check_bounds(type, 0, 20);
    MPI_Type_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){4, 12}, MPI_INT, &type), check_bounds(type, 4, 20);
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    check_bounds(type, -3, 6);
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_UB}, &spaced);
    check_bounds(spaced, 0, 8);
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 32}, (MPI_Datatype[]){spaced, MPI_INT}, &type);
    check_bounds(type, 0, 8);
    MPI_Type_commit(&spaced);
    MPI_Sendrecv(values, 2, spaced, next, 0, got, 2, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(got[0] == 1 && got[1] == 3);
}

static void partitions_and_statuses(void) {
    int got, count;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Request requests[2];
    MPI_Status statuses[2], back;
    MPI_Precv_init_c(&got, 1, 1, MPI_INT, previous, 5, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init_c(&rank, 1, 1, MPI_INT, next, 5, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests), MPI_Pready(0, requests[1]), MPI_Waitall(2, requests, statuses);
    MPI_Status_c2f(&statuses[0], fortran), MPI_Status_f2c(fortran, &back);
    MPI_Get_count(&back, MPI_INT, &count);
    CHECK(got == previous && fortran[MPI_F_SOURCE] == previous && back.MPI_TAG == 5 && count == 1);
}

int main(void) {
    MPI_Handler_function *function = note;
    MPI_Errhandler handler, same;
    begin();
    datatypes(), partitions_and_statuses();
    MPI_Errhandler_create(function, &handler), MPI_Errhandler_set(WORLD, handler), MPI_Errhandler_get(WORLD, &same);
    CHECK(same == handler && MPI_Send(&rank, 1, MPI_INT, size, 0, WORLD) == MPI_ERR_RANK && handled == MPI_ERR_RANK);
    return end();
}
