#include <complex.h>

#include "check.h"

enum { RANKS_MAX = 8 };

/* Not commutative: it writes the digits of its operands side by side. Every other long is a gap. */
static void append_digits(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < 2 * *count; i += 2) {
        long shift = 1;
        while (shift <= ((long *)right)[i]) shift *= 10;
        ((long *)right)[i] += ((long *)left)[i] * shift;
    }
}

static void user_operator_keeps_rank_order_on_a_type_with_gaps(void) {
    long values[] = {rank + 1, -1, 9 - rank, -1}, rising = 0, falling = 0;
    MPI_Datatype spaced;
    MPI_Op op;
    MPI_Request request;
    MPI_Type_create_resized(MPI_LONG, 0, 2 * sizeof(long), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(append_digits, 0, &op);
    MPI_Iallreduce(MPI_IN_PLACE, values, 2, spaced, op, WORLD, &request);
    MPI_Op_free(&op);
    MPI_Type_free(&spaced);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int r = 0; r < size; r++) rising = 10 * rising + r + 1, falling = 10 * falling + 9 - r;
    CHECK(values[0] == rising && values[1] == -1 && values[2] == falling);
}

static void predefined_operators(void) {
    struct { long double value; int index; } wide = {rank / 2, rank};
    struct { short value; int index; } narrow[2] = {{-rank, rank}, {5, rank}};
    long double complex turn = I, turned = 1;
    int below = -1;
    MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, WORLD);
    CHECK(wide.index == (size - 1) / 2 * 2);
    MPI_Allreduce(MPI_IN_PLACE, narrow, 2, MPI_SHORT_INT, MPI_MINLOC, WORLD);
    CHECK(narrow[0].value == 1 - size && narrow[0].index == size - 1 && narrow[1].index == 0);
    MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    for (int r = 0; r < size; r++) turned *= I;
    CHECK(turn == turned);
    MPI_Exscan(&rank, rank ? &below : NULL, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(rank == 0 || below == rank * (rank - 1) / 2);
}

static void blocks_in_any_order(void) {
    int out[RANKS_MAX], in[RANKS_MAX], ones[RANKS_MAX], forwards[RANKS_MAX], backwards[RANKS_MAX];
    MPI_Datatype types[RANKS_MAX];
    for (int r = 0; r < size; r++) {
        out[r] = 10 * rank + r, ones[r] = 1, types[r] = MPI_INT;
        forwards[r] = r * sizeof(int), backwards[r] = -forwards[r];
    }
    MPI_Alltoallw(out, ones, forwards, types, in + size - 1, ones, backwards, types, WORLD);
    for (int r = 0; r < size; r++) CHECK(in[size - 1 - r] == 10 * r + rank);
    /* The standard wants MPI_IN_PLACE here, but programs do this. */
    MPI_Allgather(&out[rank], 1, MPI_INT, out, 1, MPI_INT, WORLD);
    for (int r = 0; r < size; r++) CHECK(out[r] == 11 * r);
}

static void persistent_collectives_start_in_any_order(void) {
    int total = 0, value = 0;
    MPI_Request requests[2];
    MPI_Allreduce_init(&rank, &total, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Bcast_init(&value, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 1; round < 4; round++) {
        value = rank ? 0 : round;
        MPI_Start(&requests[rank % 2]);
        MPI_Start(&requests[1 - rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(total == size * (size - 1) / 2 && value == round);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

/* The standard forbids it, but other MPIs let it pass. */
static void blocking_and_nonblocking_calls_keep_separate_orders(void) {
    int total, most;
    MPI_Request request;
    if (rank % 2) MPI_Allreduce(&rank, &most, 1, MPI_INT, MPI_MAX, WORLD);
    MPI_Iallreduce(&rank, &total, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank % 2 == 0) MPI_Allreduce(&rank, &most, 1, MPI_INT, MPI_MAX, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(total == size * (size - 1) / 2 && most == size - 1);
}

/* With one or two ranks, both neighbors are the same rank. */
static void ring_of_neighbors(void) {
    int periodic = 1, out[] = {10 * rank, 10 * rank + 1}, in[2];
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, &periodic, 1, &ring);
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, ring);
    CHECK(in[0] == 10 * previous + 1 && in[1] == 10 * next);
    MPI_Comm_free(&ring);
}

enum { ROOM = 8 * RANKS_MAX };

static void clear(int *values) {
    for (int i = 0; i < ROOM; i++) values[i] = -1;
}

/* Block r holds first + r * step twice, `stride` ints apart, and nothing else was written. */
static int holds_blocks(const int *values, const int *displs, int stride, int first, int step) {
    int expected[ROOM];
    clear(expected);
    for (int r = 0; r < size; r++)
        expected[displs[r] * stride] = expected[(displs[r] + 1) * stride] = first + r * step;
    for (int i = 0; i < ROOM; i++)
        if (values[i] != expected[i]) return 0;
    return 1;
}

/* Blocks that abut are one slice, those with gaps a slice each, and strided ones a packed copy. */
static void every_way_to_stage_blocks(void) {
    for (int way = 0; way < 4; way++) {
        int pitch = way % 2 ? 3 : 2, stride = way / 2 + 1, root = size - 1;
        int counts[RANKS_MAX], displs[RANKS_MAX], out[ROOM], in[ROOM], own[2] = {rank, rank};
        MPI_Datatype type;
        MPI_Request request;
        MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &type);
        MPI_Type_commit(&type);
        clear(out);
        for (int r = 0; r < size; r++) {
            counts[r] = 2, displs[r] = pitch * (way % 2 ? size - 1 - r : r);
            out[displs[r] * stride] = out[(displs[r] + 1) * stride] = 10 * rank + r;
        }

        clear(in);
        MPI_Alltoallv(out, counts, displs, type, in, counts, displs, type, WORLD);
        CHECK(holds_blocks(in, displs, stride, rank, 10));
        MPI_Ialltoallv(MPI_IN_PLACE, NULL, NULL, type, in, counts, displs, type, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(holds_blocks(in, displs, stride, 10 * rank, 1));
        clear(in);
        MPI_Allgatherv(own, 2, MPI_INT, in, counts, displs, type, WORLD);
        CHECK(holds_blocks(in, displs, stride, 0, 1));
        clear(in);
        MPI_Gatherv(own, 2, MPI_INT, in, counts, displs, type, root, WORLD);
        CHECK(rank != root || holds_blocks(in, displs, stride, 0, 1));
        MPI_Scatterv(out, counts, displs, type, own, 2, MPI_INT, root, WORLD);
        CHECK(own[0] == 10 * root + rank && own[1] == own[0]);
        MPI_Type_free(&type);
    }
}

static void reduce_scatter_in_place(void) {
    int counts[RANKS_MAX], values[ROOM], first = 0;
    for (int r = 0; r < size; r++) counts[r] = (r + 1) % 3, first += r < rank ? counts[r] : 0;
    for (int i = 0; i < ROOM; i++) values[i] = i;
    MPI_Reduce_scatter(MPI_IN_PLACE, values, counts, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < counts[rank]; i++) CHECK(values[i] == size * (first + i));
}

/* A write to these values would fault, even of the bytes that they hold. */
static void constant_inputs_are_only_read(void) {
    static const int constant[] = {7, -1, 8};
    int copy[] = {0, 0, 0};
    MPI_Datatype strided;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Bcast(rank ? copy : (int *)constant, 1, strided, 0, WORLD);
    CHECK(!rank || (copy[0] == 7 && copy[1] == 0 && copy[2] == 8));
    MPI_Exscan(constant, rank ? copy : NULL, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(copy[0] == 7 * rank);
    MPI_Type_free(&strided);
}

static void between_groups(void) {
    int theirs[RANKS_MAX], count;
    MPI_Comm half, both;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 4, &both);
    MPI_Comm_remote_size(both, &count);
    MPI_Allgather(&rank, 1, MPI_INT, theirs, 1, MPI_INT, both);
    CHECK(count == (size + rank % 2) / 2);
    for (int r = 0; r < count; r++) CHECK(theirs[r] == 2 * r + 1 - rank % 2);
    int sent[RANKS_MAX], got = -1, root = rank % 2 ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT;
    for (int r = 0; r < count; r++) sent[r] = 10 * rank + r;
    MPI_Alltoall(sent, 1, MPI_INT, theirs, 1, MPI_INT, both);
    for (int r = 0; r < count; r++) CHECK(theirs[r] == 10 * (2 * r + 1 - rank % 2) + rank / 2);
    MPI_Scatter(sent, 1, MPI_INT, &got, 1, MPI_INT, root, both);
    CHECK(got == (rank % 2 ? rank / 2 : -1));
    MPI_Gather(&rank, 1, MPI_INT, theirs, 1, MPI_INT, root, both);
    for (int r = 0; r < count && root == MPI_ROOT; r++) CHECK(theirs[r] == 2 * r + 1);
    MPI_Comm_free(&both), MPI_Comm_free(&half);
}

int main(void) {
    begin();
    user_operator_keeps_rank_order_on_a_type_with_gaps();
    predefined_operators();
    blocks_in_any_order();
    every_way_to_stage_blocks();
    reduce_scatter_in_place();
    constant_inputs_are_only_read();
    persistent_collectives_start_in_any_order();
    blocking_and_nonblocking_calls_keep_separate_orders();
    ring_of_neighbors();
    if (size > 1) between_groups();
    return end();
}
