/* Files: modes, views, pointers, every form of access, data representations and error handlers. */
#include <stdint.h>

#include "check.h"

#define OK(call) CHECK((call) == MPI_SUCCESS)
#define NO_INFO MPI_INFO_NULL
#define IGNORE MPI_STATUS_IGNORE

static char name[4096];
static MPI_File file;
static MPI_Status status;

static void open_as(int mode) { OK(MPI_File_open(WORLD, name, mode, NO_INFO, &file)); }
static void create(void) { open_as(MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE); }

/* Frees a derived filetype at once, which the view must survive. */
static void view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, const char *datarep) {
    if (filetype != etype) MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, displacement, etype, filetype, datarep, NO_INFO));
    if (filetype != etype) MPI_Type_free(&filetype);
}

static int counted(MPI_Datatype datatype) {
    int count;
    MPI_Get_count(&status, datatype, &count);
    return count;
}

static MPI_Offset asked(int (*question)(MPI_File, MPI_Offset *)) {
    MPI_Offset answer;
    OK(question(file, &answer));
    return answer;
}

static void modes(void) {
    CHECK(MPI_File_open(WORLD, name, MPI_MODE_RDONLY, NO_INFO, &file) == MPI_ERR_NO_SUCH_FILE);
    CHECK(MPI_File_open(WORLD, name, MPI_MODE_RDONLY | MPI_MODE_CREATE, NO_INFO, &file) == MPI_ERR_AMODE);
    CHECK(MPI_File_open(WORLD, name, MPI_MODE_CREATE, NO_INFO, &file) == MPI_ERR_AMODE);
    CHECK(MPI_File_open(WORLD, "/", MPI_MODE_RDONLY, NO_INFO, &file) == MPI_ERR_BAD_FILE);
    CHECK(file == MPI_FILE_NULL && MPI_File_sync(file) == MPI_ERR_FILE);

    open_as(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    CHECK(MPI_File_read(file, &next, 1, MPI_INT, IGNORE) == MPI_ERR_ACCESS);
    CHECK(MPI_File_write_at(file, -1, &rank, 1, MPI_INT, IGNORE) == MPI_ERR_ARG);
    CHECK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unheard of", NO_INFO) == MPI_ERR_UNSUPPORTED_DATAREP);
    for (int first = -1; first < 3; first += 3) {
        MPI_Datatype unfit;
        MPI_Type_create_indexed_block(2, 1, (int[]){first, 1}, MPI_INT, &unfit), MPI_Type_commit(&unfit);
        CHECK(MPI_File_set_view(file, 8, MPI_INT, unfit, "native", NO_INFO) == MPI_ERR_IO);
        MPI_Type_free(&unfit);
    }
    CHECK(size == 1 || MPI_File_set_size(file, rank) == MPI_ERR_NOT_SAME);
    OK(MPI_File_close(&file));
    int again = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR;
    CHECK(MPI_File_open(WORLD, name, again, NO_INFO, &file) == MPI_ERR_FILE_EXISTS);

    open_as(MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL);
    CHECK(MPI_File_write(file, &rank, 1, MPI_INT, IGNORE) == MPI_ERR_UNSUPPORTED_OPERATION);
    for (int turn = 1; turn < 3; turn++) {
        view(MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native");
        OK(MPI_File_write_ordered(file, &(int){turn * size + rank}, 1, MPI_INT, IGNORE));
    }
    OK(MPI_File_close(&file));

    int all[64];
    open_as(MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    CHECK(asked(MPI_File_get_position) == 12 * size && asked(MPI_File_get_position_shared) == 12 * size);
    CHECK(MPI_File_write(file, &rank, 1, MPI_INT, IGNORE) == MPI_ERR_READ_ONLY);
    OK(MPI_File_read_at_all(file, 0, all, 64, MPI_INT, &status));
    CHECK(counted(MPI_INT) == 3 * size);
    for (int at = 0; at < 3 * size; at++) CHECK(all[at] == at);
    OK(MPI_File_close(&file));
    CHECK(MPI_File_delete(name, NO_INFO) == MPI_ERR_NO_SUCH_FILE);
    MPI_Barrier(WORLD);
}

/* Columns are dealt out in threes. Memory has a gap after each value. */
static void cyclic_array(const char *datarep) {
    enum { ROWS = 50, COLUMNS = 31 };
    static long mine[2 * ROWS * COLUMNS], back[ROWS * COLUMNS + 1];
    int count = 0;
    for (int at = 0; at < ROWS * COLUMNS; at++)
        if (at % COLUMNS / 3 % size == rank) mine[2 * count++] = at;
    MPI_Datatype dealt, spaced;
    MPI_Type_create_darray(size, rank, 2, (int[]){ROWS, COLUMNS}, (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG, 3}, (int[]){1, size}, MPI_ORDER_C, MPI_LONG, &dealt);
    MPI_Type_create_resized(MPI_LONG, 0, 2 * sizeof(long), &spaced);
    MPI_Type_commit(&spaced);

    create();
    view(5, MPI_LONG, dealt, datarep);
    OK(MPI_File_write_all_begin(file, mine, count, spaced));
    CHECK(MPI_File_write_all_begin(file, mine, count, spaced) != MPI_SUCCESS);
    OK(MPI_File_write_all_end(file, mine, &status));
    CHECK(counted(spaced) == count && asked(MPI_File_get_position) == count);
    OK(MPI_File_seek(file, -2, MPI_SEEK_END));
    CHECK(asked(MPI_File_get_position) == count - 2);

    MPI_Aint extent;
    MPI_Offset byte;
    OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    OK(MPI_File_get_byte_offset(file, count - 1, &byte));
    CHECK(extent == (strcmp(datarep, "native") ? 4 : 8) && byte == 5 + extent * mine[2 * count - 2]);
    CHECK(asked(MPI_File_get_size) == 5 + extent * ROWS * COLUMNS);

    MPI_Request request;
    back[2] = -1;
    OK(MPI_File_iread_all(file, back, 9, MPI_LONG, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(counted(MPI_LONG) == 2 && back[1] == mine[2 * count - 2] && back[2] == -1);

    view(5, MPI_LONG, MPI_LONG, datarep);
    OK(MPI_File_read(file, back, ROWS * COLUMNS + 1, MPI_LONG, &status));
    CHECK(counted(MPI_LONG) == ROWS * COLUMNS);
    for (int at = 0; at < ROWS * COLUMNS; at++) CHECK(back[at] == at);

    unsigned char second[4];
    view(5, MPI_BYTE, MPI_BYTE, "native");
    OK(MPI_File_read_at(file, extent, second, 4, MPI_BYTE, IGNORE));
    CHECK(second[strcmp(datarep, "external32") ? 0 : 3] == 1);
    OK(MPI_File_close(&file));
    MPI_Type_free(&spaced);
}

/* The last rank's view is empty, and the others' leave a hole in each tile. */
static void holes(void) {
    int values[6] = {0}, all[3 * 8], is_idle = rank == size - 1;
    MPI_Datatype one, tile;
    create();
    memset(all, -1, sizeof all);
    OK(MPI_File_write_at_all(file, 0, all, rank ? 0 : 3 * size, MPI_INT, IGNORE));
    MPI_Type_create_indexed_block(!is_idle, 1, &rank, MPI_INT, &one);
    MPI_Type_create_resized(one, 0, size * sizeof(int), &tile);
    MPI_Type_free(&one);
    view(0, MPI_INT, tile, "native");
    OK(MPI_File_write_all(file, values, is_idle ? 0 : 3, MPI_INT, IGNORE));
    OK(MPI_File_read_at_all(file, 1, values, 6, MPI_INT, &status));
    CHECK(counted(MPI_INT) == (is_idle ? 0 : 2));
    view(0, MPI_INT, MPI_INT, "internal");
    OK(MPI_File_read_all(file, all, 3 * size, MPI_INT, IGNORE));
    for (int at = 0; at < 3 * size; at++) CHECK(all[at] == (at % size == size - 1 ? -1 : 0));
    OK(MPI_File_close(&file));
}

/* A rank starts only once the one before it has, so no call here may wait for the others. */
static void shared_and_nonblocking(void) {
    MPI_Request requests[2];
    int all[16], seen = 0;
    create();
    view(0, MPI_INT, MPI_INT, "native");
    OK(MPI_File_seek_shared(file, size, MPI_SEEK_CUR));
    MPI_Recv(NULL, 0, MPI_INT, rank ? previous : MPI_PROC_NULL, 0, WORLD, IGNORE);
    OK(MPI_File_iwrite_at_all(file, rank, &rank, 1, MPI_INT, &requests[0]));
    OK(MPI_File_iwrite_shared(file, &rank, 1, MPI_INT, &requests[1]));
    MPI_Send(NULL, 0, MPI_INT, next ? next : MPI_PROC_NULL, 0, WORLD);
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    OK(MPI_File_sync(file));
    CHECK(asked(MPI_File_get_position_shared) == 2 * size);
    OK(MPI_File_read(file, all, 2 * size, MPI_INT, IGNORE));
    for (int at = 0; at < 2 * size; at++) CHECK(all[at] == at % size);

    CHECK(MPI_File_seek_shared(file, -99, MPI_SEEK_CUR) == MPI_ERR_ARG);
    OK(MPI_File_seek_shared(file, -size, MPI_SEEK_END));
    OK(MPI_File_read_ordered_begin(file, &seen, 1, MPI_INT));
    OK(MPI_File_read_ordered_end(file, &seen, &status));
    CHECK(seen == rank && counted(MPI_INT) == 1);
    OK(MPI_File_close(&file));
}

/* A representation in which a long takes four bytes. The datatype holds one long. */
static int narrow(void *buffer, MPI_Datatype datatype, int count, void *stored, MPI_Offset first, int is_write) {
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(datatype, &lower_bound, &extent);
    for (int at = 0; at < count; at++) {
        long *value = (long *)((char *)buffer + (first + at) * extent);
        if (is_write) ((int32_t *)stored)[at] = *value;
        else *value = ((int32_t *)stored)[at];
    }
    return MPI_SUCCESS;
}
static int load(void *b, MPI_Datatype t, int n, void *s, MPI_Offset f, void *state) { return narrow(b, t, n, s, f, !state); }
static int store(void *b, MPI_Datatype t, int n, void *s, MPI_Offset f, void *state) { return narrow(b, t, n, s, f, !!state); }
static int width(MPI_Datatype datatype, MPI_Aint *extent, void *state) {
    *extent = *(int *)state;
    return datatype == MPI_LONG ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static MPI_File blamed;
static int blamed_for;
static void note(MPI_File *culprit, int *code, ...) { blamed = *culprit, blamed_for = *code; }

static void handlers_and_a_full_disk(void) {
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_File_create_errhandler(note, &handler);
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_Errhandler_free(&handler);
    MPI_File_open(WORLD, name, MPI_MODE_RDONLY, NO_INFO, &file);
    CHECK(blamed == MPI_FILE_NULL && blamed_for == MPI_ERR_NO_SUCH_FILE);

    OK(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, NO_INFO, &file));
    CHECK(MPI_File_fromint(MPI_File_toint(file)) == file);
    CHECK(MPI_File_write_all(file, &rank, next == 0, MPI_INT, IGNORE) == MPI_ERR_NO_SPACE);
    CHECK(blamed == file && blamed_for == MPI_ERR_NO_SPACE);
    blamed = MPI_FILE_NULL;
    OK(MPI_File_iwrite(file, &rank, 1, MPI_INT, &request));
    CHECK(MPI_Wait(&request, IGNORE) == MPI_ERR_NO_SPACE && blamed == file);
    CHECK(MPI_File_close(&file) == MPI_ERR_IO && file == MPI_FILE_NULL);
    OK(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, NO_INFO, &file));
    if (rank == 0) MPI_File_write(file, &rank, 1, MPI_INT, IGNORE);
    CHECK(MPI_File_close(&file) == MPI_ERR_IO);
}

int main(int count, char **words) {
    static int four = 4;
    begin();
    CHECK(count == 1);
    snprintf(name, sizeof name, "ufs:%s.data", words[0]);
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, WORLD);
    modes();
    OK(MPI_Register_datarep("narrow", load, store, width, &four));
    CHECK(MPI_Register_datarep("narrow", load, store, width, &four) == MPI_ERR_DUP_DATAREP);
    cyclic_array("native");
    cyclic_array("external32");
    cyclic_array("narrow");
    holes();
    shared_and_nonblocking();
    handlers_and_a_full_disk();
    return end();
}
