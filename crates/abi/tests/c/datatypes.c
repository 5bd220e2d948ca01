#include <malloc.h>
#include <stddef.h>

#include "check.h"

typedef struct { char mark; double mass; int id; } Particle;

static void swap(const void *out, int count, MPI_Datatype sent, void *in, int room, MPI_Datatype received, MPI_Status *status) {
    MPI_Sendrecv(out, count, sent, next, 0, in, room, received, previous, 0, WORLD, status);
}

static void equal_signatures_and_packed_data_match(void) {
    int matrix[4][4], column[4], position = 0;
    char packed[64];
    MPI_Datatype vector;
    for (int i = 0; i < 16; i++) matrix[i / 4][i % 4] = 100 * rank + i;
    MPI_Type_vector(4, 1, 4, MPI_INT, &vector);
    MPI_Type_commit(&vector);
    swap(&matrix[0][1], 1, vector, column, 2, MPI_2INT, MPI_STATUS_IGNORE);
    CHECK(column[0] == 100 * previous + 1 && column[3] == 100 * previous + 13);
    MPI_Pack(&matrix[0][2], 1, vector, packed, sizeof packed, &position, WORLD);
    swap(packed, position, MPI_PACKED, column, 4, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(column[1] == 100 * previous + 6);
    MPI_Type_free(&vector);
}

static void structs(void) {
    Particle out[2] = {{'a', 1.5, rank}, {'b', 2.5, -rank}}, in[3] = {{0}};
    int lengths[] = {1, 1, 1}, count;
    MPI_Aint offsets[] = {offsetof(Particle, mark), offsetof(Particle, mass), offsetof(Particle, id)}, lb, extent;
    MPI_Datatype parts[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT}, particle, absolute;
    MPI_Status status;
    MPI_Type_create_struct(3, lengths, offsets, parts, &particle);
    MPI_Type_commit(&particle);
    MPI_Type_get_extent(particle, &lb, &extent);
    CHECK(lb == 0 && extent == sizeof(Particle));
    swap(out, 2, particle, in, 3, particle, &status);
    MPI_Get_elements(&status, particle, &count);
    CHECK(count == 6 && in[1].mark == 'b' && in[1].mass == 2.5 && in[1].id == -previous);

    MPI_Get_address(&out[0].mark, &offsets[0]);
    MPI_Get_address(&out[1].mass, &offsets[1]);
    MPI_Type_create_struct(2, lengths, offsets, parts, &absolute);
    MPI_Type_commit(&absolute);
    swap(MPI_BOTTOM, 1, absolute, in, 1, particle, &status);
    MPI_Get_count(&status, particle, &count);
    CHECK(count == MPI_UNDEFINED && in[0].mark == 'a' && in[0].mass == 2.5);
}

/* Every rank's part of a 7 by 5 array, against the definition of a block-cyclic distribution. */
static void distributed_arrays(void) {
    int sizes[] = {7, 5}, kinds[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
    int arguments[] = {2, MPI_DISTRIBUTE_DFLT_DARG}, grid[] = {3, 2}, all[35], part[35];
    for (int i = 0; i < 35; i++) all[i] = i;
    for (int owner = 0; owner < 6; owner++) {
        MPI_Datatype type;
        int position = 0, found = 0;
        MPI_Type_create_darray(6, owner, 2, sizes, kinds, arguments, grid, MPI_ORDER_C, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Pack(all, 1, type, part, sizeof part, &position, WORLD);
        for (int i = 0; i < 35; i++)
            if (i / 5 / 2 % 3 == owner / 2 && i % 5 / 3 == owner % 2) CHECK(part[found++] == i);
        CHECK(position == found * (int)sizeof(int));
        MPI_Type_free(&type);
    }
}

static size_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static MPI_Datatype pair_of(MPI_Datatype first, int count, MPI_Aint offset, MPI_Datatype second) {
    MPI_Datatype pair;
    MPI_Type_create_struct(2, (int[]){1, count}, (MPI_Aint[]){0, offset}, (MPI_Datatype[]){first, second}, &pair);
    return pair;
}

/* Each of these has tens of millions of runs, and so would take a gigabyte as a list of them. */
static void memory_follows_the_description(void) {
    enum { MANY = 50000000, BLOCKS = 100, EDGE = 10001 };
    int lengths[BLOCKS], places[BLOCKS], cyclic[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
    for (int i = 0; i < BLOCKS; i++) lengths[i] = MANY / BLOCKS + i, places[i] = i * (MANY / 50);
    size_t before = heap_bytes();
    MPI_Datatype record = pair_of(MPI_DOUBLE, 1, 8, MPI_INT), face, types[4];
    types[0] = pair_of(MPI_INT, MANY, 8, record);
    MPI_Type_create_subarray(3, (int[]){EDGE, EDGE, 3}, (int[]){5000, 5000, 1}, (int[]){1, 1, 1}, MPI_ORDER_C, MPI_INT, &face);
    types[1] = pair_of(face, 1, 4, face);
    MPI_Type_indexed(BLOCKS, lengths, places, record, &types[2]);
    MPI_Type_create_darray(4, 0, 2, (int[]){EDGE, 3 * EDGE}, cyclic, (int[]){2, 2}, (int[]){2, 2}, MPI_ORDER_C, MPI_INT, &types[3]);
    MPI_Count sizes[] = {4 + 12L * MANY, 4L * MANY, 12L * (MANY + 4950), 4L * 5001 * 15002}, found;
    for (int i = 0; i < 4; i++) {
        MPI_Type_commit(&types[i]);
        MPI_Type_size_c(types[i], &found);
        CHECK(found == sizes[i]);
    }

    /* A receive makes the layout, and a short message touches only its start. */
    struct { int head; struct { double mass; int id; } records[2]; } out = {rank, {{1.5, 7}, {2.5, 8}}}, in = {0};
    MPI_Datatype start = pair_of(MPI_INT, 2, 8, record);
    MPI_Status status;
    MPI_Type_commit(&start);
    swap(&out, 1, start, &in, 1, types[0], &status);
    CHECK(in.head == previous && in.records[1].mass == 2.5 && in.records[1].id == 8);
    CHECK(heap_bytes() < before + (256 << 10));

    MPI_Get_elements_c(&status, types[0], &found);
    CHECK(found == 5);
    MPI_Status_set_elements_c(&status, types[0], 2L * MANY);
    MPI_Get_count_c(&status, MPI_BYTE, &found);
    CHECK(found == sizes[0] - 4);
    MPI_Pack_external_size_c("external32", 1, types[2], &found);
    CHECK(found == sizes[2]);
}

static void external32(void) {
    long numbers[] = {-2, 258}, back[2];
    long double one = 1;
    unsigned char bytes[24];
    MPI_Aint written = 0, read = 0;
    MPI_Pack_external("external32", numbers, 2, MPI_LONG, bytes, sizeof bytes, &written);
    MPI_Pack_external("external32", &one, 1, MPI_LONG_DOUBLE, bytes, sizeof bytes, &written);
    CHECK(written == 24 && !memcmp(bytes, "\xff\xff\xff\xfe\0\0\1\2\x3f\xff\0\0", 12));
    MPI_Unpack_external("external32", bytes, written, &read, back, 2, MPI_LONG);
    CHECK(back[0] == -2 && back[1] == 258);
}

int main(void) {
    begin();
    equal_signatures_and_packed_data_match();
    structs();
    distributed_arrays();
    memory_follows_the_description();
    external32();
    return end();
}
