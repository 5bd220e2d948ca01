/* What only MPICH's ABI has, called as its Fortran bindings call it. */
#include "check.h"

enum { POINTER = 0, INTEGER = 1 };
int MPII_Comm_set_attr(MPI_Comm, int, void *, int), MPII_Comm_get_attr(MPI_Comm, int, void *, int *, int);
int MPIX_Op_create_x(void (*)(void *, void *, MPI_Count, MPI_Datatype, void *), void (*)(void *), int, void *, MPI_Op *);
int MPIX_Comm_create_errhandler_x(void (*)(MPI_Comm, int, void *), void (*)(void *), void *, MPI_Errhandler *);
int MPIX_Stream_create(MPI_Info, int *);

static void add_scaled(void *in, void *inout, MPI_Count length, MPI_Datatype type, void *scale) {
    CHECK(length == 1 && type == MPI_INTEGER);
    *(int *)inout += *(int *)in * *(int *)scale;
}

static void note(MPI_Comm comm, int code, void *noted) { *(int *)noted = comm == WORLD ? code : -2; }

static void destroy(void *state) { *(int *)state = -1; }

static void callbacks_with_state(void) {
    int scale = 10, noted = 0, in = 2, inout = 3, stream;
    MPI_Op op;
    MPI_Errhandler handler;
    MPIX_Op_create_x(add_scaled, destroy, 0, &scale, &op);
    MPI_Reduce_local(&in, &inout, 1, MPI_INTEGER, op), MPI_Op_free(&op);
    CHECK(inout == 23 && scale == -1);
    MPIX_Comm_create_errhandler_x(note, destroy, &noted, &handler);
    MPI_Comm_set_errhandler(WORLD, handler), MPI_Errhandler_free(&handler);
    CHECK(MPIX_Stream_create(MPI_INFO_NULL, &stream) == MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK(noted == MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK(noted == -1);
}

static void attributes_across_languages(void) {
    int key, found, *bound;
    MPI_Aint integer, *address;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPII_Comm_set_attr(WORLD, key, (void *)55, INTEGER), MPI_Comm_dup(WORLD, &copy), MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_get_attr(copy, key, &address, &found), MPII_Comm_get_attr(copy, key, &integer, &found, INTEGER);
    CHECK(found && *address == 55 && integer == 55);
    MPI_Comm_set_attr(copy, key, &key), MPII_Comm_get_attr(copy, key, &integer, &found, INTEGER);
    CHECK(integer == (MPI_Aint)&key);
    MPII_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found, POINTER);
    MPII_Comm_get_attr(WORLD, MPI_TAG_UB + 1, &integer, &found, INTEGER);
    CHECK(found && integer == *bound);
    MPI_Comm_free(&copy);
}

static void representations(void) {
    int major, minor, is_cancelled, bytes;
    MPI_Count count;
    MPI_Status status = {0};
    MPI_File file = (MPI_File)-1;
    MPI_Datatype pair, freed;
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == -1 && minor == -1 && MPI_Comm_c2f(WORLD) == WORLD);
    MPI_Status_set_cancelled(&status, 1), MPI_Status_set_elements_c(&status, MPI_BYTE, 5LL << 33 | 7);
    MPI_Test_cancelled(&status, &is_cancelled), MPI_Get_count_c(&status, MPI_BYTE, &count);
    CHECK(is_cancelled && count == (5LL << 33 | 7));
    MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file && !MPI_File_close(&file) && file == MPI_FILE_NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &pair), freed = pair, MPI_Type_free(&pair);
    CHECK(MPI_Type_size(freed, &bytes) == MPI_ERR_TYPE && MPI_Type_size(MPI_INT + 0x100, &bytes) == MPI_ERR_TYPE);
    CHECK(MPI_Type_size(0, &bytes) == MPI_ERR_TYPE && MPI_Type_size(-1, &bytes) == MPI_ERR_TYPE);
}

int main(void) {
    begin();
    callbacks_with_state(), attributes_across_languages(), representations();
    return end();
}
