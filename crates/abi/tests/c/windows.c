#include "check.h"

enum { LONG = 50000 };
enum Flavor { ALLOCATED, OWN, DYNAMIC };

/* A window with `bytes` zeroed bytes on each rank, which start at `there` on the next. */
struct Window { MPI_Win win; void *base; MPI_Aint there; enum Flavor flavor; };

static struct Window open_window(enum Flavor flavor, MPI_Aint bytes) {
    struct Window w = {.flavor = flavor};
    if (flavor == ALLOCATED) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &w.base, &w.win);
    else w.base = calloc(1, bytes);
    if (flavor == OWN) MPI_Win_create(w.base, bytes, 1, MPI_INFO_NULL, WORLD, &w.win);
    if (flavor == DYNAMIC) {
        MPI_Aint here;
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        /* In two halves, so that accesses cross from one into the other. */
        MPI_Win_attach(w.win, w.base, bytes / 2);
        MPI_Win_attach(w.win, (char *)w.base + bytes / 2, bytes - bytes / 2);
        MPI_Get_address(w.base, &here);
        MPI_Sendrecv(&here, 1, MPI_AINT, previous, 0, &w.there, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    }
    return w;
}

static void close_window(struct Window w) {
    MPI_Win_free(&w.win);
    CHECK(w.win == MPI_WIN_NULL);
    if (w.flavor != ALLOCATED) free(w.base);
}

static MPI_Datatype every(int step, int count, MPI_Datatype element) {
    MPI_Datatype strided;
    MPI_Type_vector(count, 1, step, element, &strided);
    MPI_Type_commit(&strided);
    return strided;
}

static void strides_on_both_sides(enum Flavor flavor, int count) {
    struct Window w = open_window(flavor, 3 * count * sizeof(int));
    int *part = w.base, *out = calloc(2 * count, sizeof(int)), *in = calloc(2 * count, sizeof(int));
    MPI_Datatype second = every(2, count, MPI_INT), third = every(3, count, MPI_INT);
    for (int i = 0; i < count; i++) out[2 * i] = i + rank;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
    MPI_Put(out, 1, second, next, w.there, 1, third, w.win);
    MPI_Put(NULL, 0, MPI_INT, next, w.there, 0, MPI_INT, w.win);
    MPI_Put(out, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    MPI_Accumulate(out, 1, second, next, w.there, 1, third, MPI_SUM, w.win);
    MPI_Get_accumulate(out, 1, second, in + 1, 1, second, next, w.there, 1, third, MPI_SUM, w.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    for (int i = 0; i < count; i++) CHECK(in[2 * i] == 0 && in[2 * i + 1] == 2 * (i + rank));
    for (int i = 0; i < 3 * count; i++) CHECK(part[i] == (i % 3 ? 0 : 3 * (i / 3 + previous)));

    MPI_Request requests[2];
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w.win);
    MPI_Rget(in, count, MPI_INT, next, w.there, 1, third, w.win, &requests[0]);
    MPI_Rget(out, 1, second, next, w.there, count, MPI_INT, w.win, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) CHECK(in[i] == 3 * (i + rank) && out[2 * i] == (i % 3 ? 0 : i + 3 * rank));
    MPI_Win_unlock(next, w.win);
    MPI_Type_free(&second), MPI_Type_free(&third), free(out), free(in), close_window(w);
}

/* All ranks add to rank 0 at once, off the alignment of their doubles. */
static void long_sums_lose_nothing(enum Flavor flavor) {
    static double terms[LONG], sums[LONG];
    struct Window w = open_window(flavor, sizeof terms + 3);
    for (int i = 0; i < LONG; i++) terms[i] = i;
    MPI_Win_lock_all(0, w.win);
    for (int round = 0; round < 20; round++) MPI_Accumulate(terms, LONG, MPI_DOUBLE, 0, 3, LONG, MPI_DOUBLE, MPI_SUM, w.win);
    MPI_Win_flush(0, w.win), MPI_Barrier(WORLD);
    MPI_Get(sums, LONG, MPI_DOUBLE, 0, 3, LONG, MPI_DOUBLE, w.win);
    MPI_Win_unlock_all(w.win);
    for (int i = 0; i < LONG; i++) CHECK(sums[i] == 20.0 * size * i);
    close_window(w);
}

static void pairs_with_holes(enum Flavor flavor) {
    static struct Pair { short value; int index; } pairs[LONG], old[LONG];
    struct Window w = open_window(flavor, sizeof pairs);
    for (int i = 0; i < LONG; i++) pairs[i] = (struct Pair){i % 3 - 1, i + 1};
    MPI_Win_lock_all(0, w.win);
    MPI_Accumulate(pairs, LONG, MPI_SHORT_INT, next, w.there, LONG, MPI_SHORT_INT, MPI_MAXLOC, w.win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, old, LONG, MPI_SHORT_INT, next, w.there, LONG, MPI_SHORT_INT,
                       MPI_NO_OP, w.win);
    MPI_Win_flush_local(next, w.win);
    for (int i = 0; i < LONG; i++) CHECK(old[i].value == (i % 3 == 2) && old[i].index == (i % 3 == 2 ? i + 1 : 0));
    MPI_Win_unlock_all(w.win);
    close_window(w);
}

static void a_counter_and_a_mutex(enum Flavor flavor) {
    struct Window w = open_window(flavor, 2 * sizeof(long double));
    const long double one = 1;
    long double ticket, last = -1;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    for (int round = 0; round < 100; round++, last = ticket) {
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG_DOUBLE, 0, 0, MPI_SUM, w.win);
        MPI_Win_flush(0, w.win);
        CHECK(ticket > last);
        int me = rank + 1, holder, count;
        do {
            holder = 0;
            MPI_Compare_and_swap(&me, &holder, &holder, MPI_INT, 0, 17, w.win);
            MPI_Win_flush(0, w.win);
        } while (holder);
        MPI_Get(&count, 1, MPI_INT, 0, 24, 1, MPI_INT, w.win);
        MPI_Win_flush_all(w.win);
        count++;
        MPI_Put(&count, 1, MPI_INT, 0, 24, 1, MPI_INT, w.win);
        MPI_Win_flush(0, w.win);
        MPI_Accumulate(&holder, 1, MPI_INT, 0, 17, 1, MPI_INT, MPI_REPLACE, w.win);
    }
    MPI_Win_flush_all(w.win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(w.win);
    CHECK(rank > 0 || (*(long double *)w.base == 100 * size && ((int *)w.base)[6] == 100 * size));
    MPI_Win_unlock_all(w.win);
    close_window(w);
}

static void post_and_start(enum Flavor flavor) {
    struct Window w = open_window(flavor, sizeof(int));
    MPI_Group all, origin, target;
    MPI_Win_get_group(w.win, &all);
    MPI_Group_incl(all, 1, &previous, &origin), MPI_Group_incl(all, 1, &next, &target);
    for (int round = 0; round < 20; round++) {
        int is_over = round % 2;
        MPI_Win_post(origin, 0, w.win);
        MPI_Win_start(target, 0, w.win);
        MPI_Put(&round, 1, MPI_INT, next, w.there, 1, MPI_INT, w.win);
        MPI_Win_complete(w.win);
        if (is_over) MPI_Win_wait(w.win);
        while (!is_over) MPI_Win_test(w.win, &is_over);
        CHECK(*(int *)w.base == round);
    }
    MPI_Group_free(&all), MPI_Group_free(&origin), MPI_Group_free(&target), close_window(w);
}

static void mistakes(enum Flavor flavor) {
    struct Window w = open_window(flavor, 2 * sizeof(int));
    int three[3] = {1, 2, 3};
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    CHECK(MPI_Put(three, 1, MPI_INT, next, w.there, 1, MPI_INT, w.win) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Win_unlock(next, w.win) == MPI_ERR_RMA_SYNC && MPI_Win_complete(w.win) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Win_flush(next, w.win) == MPI_ERR_RMA_SYNC && MPI_Win_wait(w.win) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Win_lock(0, next, 0, w.win) == MPI_ERR_LOCKTYPE && MPI_Win_lock_all(1, w.win) == MPI_ERR_ASSERT);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, w.win);
    CHECK(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w.win) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Win_lock_all(0, w.win) == MPI_ERR_RMA_SYNC && MPI_Win_fence(0, w.win) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Win_free(&w.win) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Put(three, 1, MPI_INT, size, 0, 1, MPI_INT, w.win) == MPI_ERR_RANK);
    CHECK(MPI_Accumulate(three, 1, MPI_FLOAT, next, w.there, 1, MPI_FLOAT, MPI_BOR, w.win) == MPI_ERR_OP);
    MPI_Datatype sparse = every(2, 2, MPI_INT);
    for (int is_sparse = 0; is_sparse < 2; is_sparse++) {
        int code = is_sparse ? MPI_Put(three, 2, MPI_INT, next, w.there, 1, sparse, w.win)
                             : MPI_Put(three, 3, MPI_INT, next, w.there, 3, MPI_INT, w.win);
        if (flavor == DYNAMIC && size > 1) code = MPI_Win_flush(next, w.win);
        CHECK(code == MPI_ERR_RMA_RANGE);
    }
    CHECK(MPI_Win_unlock(next, w.win) == MPI_SUCCESS);
    CHECK(MPI_Win_attach(w.win, w.base, 1) == (flavor == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR));
    MPI_Barrier(WORLD);
    CHECK(((int *)w.base)[0] == 0 && ((int *)w.base)[1] == 0);
    MPI_Type_free(&sparse), close_window(w);
}

static void a_node_shares_one_memory(void) {
    MPI_Comm node;
    MPI_Win win;
    MPI_Aint bytes, *size_attribute;
    int me, ranks, unit, found;
    short *own, *first;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &me), MPI_Comm_size(node, &ranks);
    MPI_Win_allocate_shared(me * sizeof(short), 1 + me % 2, MPI_INFO_NULL, node, &own, &win);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &size_attribute, &found);
    CHECK(found && *size_attribute == 2 * me);
    for (int i = 0; i < me; i++) own[i] = me;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(ranks == 1 ? bytes == 0 : bytes == 2 && unit == 2);
    for (int other = 1; other < ranks; other++) {
        short last;
        for (int i = 0; i < other; i++) CHECK(*first++ == other);
        MPI_Get(&last, 1, MPI_SHORT, other, (other - 1) * (2 - other % 2), 1, MPI_SHORT, win);
        MPI_Win_fence(0, win);
        CHECK(last == other);
    }
    MPI_Win_free(&win), MPI_Comm_free(&node);
}

int main(void) {
    begin();
    for (enum Flavor flavor = ALLOCATED; flavor <= DYNAMIC; flavor++) {
        strides_on_both_sides(flavor, 5);
        strides_on_both_sides(flavor, LONG);
        pairs_with_holes(flavor);
        if (flavor != DYNAMIC) a_counter_and_a_mutex(flavor), long_sums_lose_nothing(flavor);
        post_and_start(flavor);
        mistakes(flavor);
    }
    a_node_shares_one_memory();
    return end();
}
