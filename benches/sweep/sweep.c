/* Times the cases named on the command line: prints "case,microseconds" rows, lower is better.
 * Usage: sweep OP_BYTES...   (OP: a name in OPS; BYTES: the whole send buffer)
 * sweep.rs is its twin. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES_MIN = 2, BATCHES_MAX = 5, PROBES = 1 << 16, PAGE = 4096, WINDOW = 16 };
static const double BATCH_SECONDS = 0.001, CASE_SECONDS = 0.02;
#define WORLD MPI_COMM_WORLD

static int rank, size;
static size_t pass, probes;
static double spent, untimed;
static unsigned char *a, *b;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "sweep: %s on rank %d\n", what, rank);
    MPI_Abort(WORLD, 3);
}

/* The elements that a pass writes and checks: the last when timed, else all or an even spread. */
#define EACH_PROBE(i, count) \
    for (long i = (long)(count) - 1, step = probes == 1 ? (count) : (count) / probes | 1; i >= 0; i -= step)

static unsigned char pattern(size_t at, size_t seed) { return at + at / 251 + seed; }

static void fill(unsigned char *buffer, size_t bytes, size_t seed) {
    EACH_PROBE(i, bytes) buffer[i] = pattern(i, seed);
}

static void check(const unsigned char *buffer, size_t bytes, size_t seed) {
    EACH_PROBE(i, bytes) require(buffer[i] == pattern(i, seed), "wrong byte");
}

static void pingpong(size_t bytes) {
    for (int hop = 0; hop < 2 && rank < 2; hop++)
        if (rank == hop) {
            fill(a, bytes, 2 * pass + hop);
            MPI_Send(a, bytes, MPI_BYTE, !rank, 0, WORLD);
        } else {
            MPI_Recv(a, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
            check(a, bytes, 2 * pass + hop);
        }
}

static void pipeline(size_t bytes) {
    if (rank == 0) fill(a, bytes, pass), MPI_Send(a, bytes, MPI_BYTE, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(b, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE), check(b, bytes, pass);
}

/* WINDOW nonblocking sends of one buffer, which all arrive in another. */
static void window(size_t bytes, int sends, int receives) {
    MPI_Request requests[WINDOW];
    int posted = 0;
    if (sends) fill(a, bytes, pass + rank);
    while (sends && posted < WINDOW) MPI_Isend(a, bytes, MPI_BYTE, !rank, 0, WORLD, &requests[posted++]);
    for (int i = 0; receives && i < WINDOW; i++) {
        MPI_Recv(b, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        check(b, bytes, pass + !rank);
    }
    MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
}

static void stream(size_t bytes) { window(bytes, rank == 0, rank == 1); }
static void duplex(size_t bytes) { window(bytes, rank < 2, rank < 2); }

/* The root rotates, so one broadcast cannot run ahead of the next. */
static void bcast(size_t bytes) {
    int root = pass % size;
    if (rank == root) fill(a, bytes, pass);
    MPI_Bcast(a, bytes, MPI_BYTE, root, WORLD);
    check(a, bytes, pass);
}

static void sum(size_t count, MPI_Datatype type, int is_for_all) {
    if (is_for_all) MPI_Allreduce(a, b, count, type, MPI_SUM, WORLD);
    else MPI_Reduce(a, b, count, type, MPI_SUM, 0, WORLD);
}

/* Sums doubles, or single bytes where the size is no whole number of doubles. */
static void reduce(size_t bytes, int is_for_all) {
    size_t summed = is_for_all || rank == 0 ? bytes : 0;
    if (bytes % 8) {
        EACH_PROBE(i, bytes) a[i] = (pass + i) % 4;
        sum(bytes, MPI_UINT8_T, is_for_all);
        EACH_PROBE(i, summed) require(b[i] == (unsigned char)((pass + i) % 4 * size), "wrong sum");
        return;
    }
    double *x = (double *)a, *y = (double *)b;
    EACH_PROBE(i, bytes / 8) x[i] = pass + i + rank;
    sum(bytes / 8, MPI_DOUBLE, is_for_all);
    EACH_PROBE(i, summed / 8) require(y[i] == (pass + i) * size + size * (size - 1) / 2, "wrong sum");
}

static void allreduce(size_t bytes) { reduce(bytes, 1); }

static void alltoall(size_t bytes) {
    size_t block = bytes / size;
    for (int to = 0; to < size; to++) fill(a + to * block, block, pass + rank * size + to);
    MPI_Alltoall(a, block, MPI_BYTE, b, block, MPI_BYTE, WORLD);
    for (int from = 0; from < size; from++) check(b + from * block, block, pass + from * size + rank);
}

/* Keeps a call with a fixed root from running ahead of the next. */
static void untimed_barrier(void) {
    double start = MPI_Wtime();
    MPI_Barrier(WORLD);
    untimed += MPI_Wtime() - start;
}

static void rootbcast(size_t bytes) {
    untimed_barrier();
    if (rank == 0) fill(a, bytes, pass);
    MPI_Bcast(a, bytes, MPI_BYTE, 0, WORLD);
    check(a, bytes, pass);
}

static void rootreduce(size_t bytes) { untimed_barrier(), reduce(bytes, 0); }

/* Here the size is that of the root's receive buffer. */
static void rootgather(size_t bytes) {
    size_t block = bytes / size;
    untimed_barrier();
    fill(a, block, pass + rank);
    MPI_Gather(a, block, MPI_BYTE, b, block, MPI_BYTE, 0, WORLD);
    for (int from = 0; rank == 0 && from < size; from++) check(b + from * block, block, pass + from);
}

/* With the operations that one call holds. */
static const struct { const char *prefix; void (*work)(size_t); int operations; } OPS[] = {
    {"pingpong_", pingpong, 2},   {"pipeline_", pipeline, 1},     {"stream_", stream, WINDOW},
    {"duplex_", duplex, WINDOW},  {"bcast_", bcast, 1},           {"allreduce_", allreduce, 1},
    {"alltoall_", alltoall, 1},   {"rootbcast_", rootbcast, 1},   {"rootreduce_", rootreduce, 1},
    {"rootgather_", rootgather, 1}, {NULL, NULL, 0}};

/* The seconds that the slowest rank takes. `spent` also counts the barriers. */
static double batch(void (*work)(size_t), size_t bytes, long repeats) {
    double entered = MPI_Wtime(), slowest[2];
    MPI_Barrier(WORLD);
    untimed = 0;
    double start = MPI_Wtime();
    for (long i = 0; i < repeats; i++, pass++) work(bytes);
    double end = MPI_Wtime(), mine[2] = {end - start - untimed, end - entered};
    MPI_Allreduce(mine, slowest, 2, MPI_DOUBLE, MPI_MAX, WORLD);
    spent += slowest[1];
    return slowest[0];
}

static int ascending(const void *left, const void *right) {
    double l = *(const double *)left, r = *(const double *)right;
    return (l > r) - (l < r);
}

/* The median seconds of one call. A batch too short to count doubles the next. */
static double measure(void (*work)(size_t), size_t bytes) {
    double seconds[BATCHES_MAX];
    int count = 0;
    probes = PROBES;
    batch(work, bytes, 1);
    probes = 1;
    spent = 0;
    for (long repeats = 1; count < BATCHES_MIN || (count < BATCHES_MAX && spent < CASE_SECONDS);) {
        double taken = batch(work, bytes, repeats);
        if (taken < BATCH_SECONDS / 2 && spent < CASE_SECONDS) repeats *= 2;
        else seconds[count++] = taken / repeats;
    }
    qsort(seconds, count, sizeof *seconds, ascending);
    return seconds[(count - 1) / 2];
}

static size_t bytes_of(const char *name) {
    const char *mark = strchr(name, '_');
    require(mark && atol(mark + 1) > 0, "a case is not OP_BYTES");
    return atol(mark + 1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    size_t room = PAGE;
    for (int i = 1; i < argc; i++)
        while (room < bytes_of(argv[i])) room *= 2;
    a = aligned_alloc(PAGE, room), b = aligned_alloc(PAGE, room);
    require(a && b, "no memory");
    memset(a, 1, room), memset(b, 1, room);
    for (int i = 1; i < argc; i++) {
        int op = 0;
        while (OPS[op].prefix && strncmp(argv[i], OPS[op].prefix, strlen(OPS[op].prefix))) op++;
        require(OPS[op].prefix != NULL, "unknown operation");
        double seconds = measure(OPS[op].work, bytes_of(argv[i])) / OPS[op].operations;
        if (rank == 0) printf("%s,%.4f\n", argv[i], seconds * 1e6), fflush(stdout);
    }
    return MPI_Finalize();
}
