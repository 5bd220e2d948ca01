/* MPI_REAL16 is what MPI_LONG_DOUBLE is on aarch64, so on x86-64 it stands for such a peer. */
#include <float.h>

#include "check.h"

static int pass(MPI_Datatype sent, MPI_Datatype received) {
    long double out[2] = {1.5, 0}, in[2];
    return MPI_Sendrecv(out, 1, sent, next, 0, in, 1, received, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static MPI_Datatype with_an_int(MPI_Datatype real) {
    MPI_Datatype pair;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 16}, (MPI_Datatype[]){real, MPI_INT}, &pair);
    MPI_Type_commit(&pair);
    return pair;
}

static void accumulate_in_one_format(void) {
    long double total = 0, part = 1.5;
    MPI_Win win;
    MPI_Win_create(&total, sizeof total, 1, MPI_INFO_NULL, WORLD, &win), MPI_Win_fence(0, win);
    MPI_Accumulate(&part, 1, MPI_LONG_DOUBLE, 0, 0, 1, MPI_LONG_DOUBLE, MPI_SUM, win);
    MPI_Win_fence(0, win), MPI_Win_free(&win);
    CHECK(total == (rank ? 0 : 1.5 * size));
}

int main(void) {
    int formats_differ = LDBL_MANT_DIG == 64, between = formats_differ ? MPI_ERR_TYPE : MPI_SUCCESS;
    long double value = 1.5;
    MPI_Datatype bytes;
    begin();
    accumulate_in_one_format();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(20, MPI_BYTE, &bytes), MPI_Type_commit(&bytes);
    CHECK(pass(MPI_LONG_DOUBLE, MPI_REAL16) == between);
    CHECK(pass(with_an_int(MPI_REAL16), MPI_LONG_DOUBLE_INT) == between);
    CHECK(pass(MPI_LONG_DOUBLE, MPI_LONG_DOUBLE_INT) == MPI_SUCCESS && pass(MPI_LONG_DOUBLE_INT, bytes) == MPI_SUCCESS);
    if (size == 2) {
        int code = MPI_Allreduce(MPI_IN_PLACE, &value, 1, rank ? MPI_REAL16 : MPI_LONG_DOUBLE, MPI_SUM, WORLD);
        CHECK(formats_differ ? code == MPI_ERR_NOT_SAME : value == 3);
    }
    return end();
}
