/* Times the cases named on the command line: prints "case,microseconds" rows, lower is better.
 * Usage: sweep OP_BYTES...   (OP: pingpong, bcast, allreduce or alltoall; BYTES: the whole send buffer)
 * examples/sweep.rs is its twin. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES_MIN = 2, BATCHES_MAX = 5, PROBES = 1 << 16, PAGE = 4096 };
static const double BATCH_SECONDS = 0.001, CASE_SECONDS = 0.02;
#define WORLD MPI_COMM_WORLD

static int rank, size;
static size_t pass, probes;
static double spent;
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

/* The root rotates, so one broadcast cannot run ahead of the next. */
static void bcast(size_t bytes) {
    int root = pass % size;
    if (rank == root) fill(a, bytes, pass);
    MPI_Bcast(a, bytes, MPI_BYTE, root, WORLD);
    check(a, bytes, pass);
}

/* Sums doubles, or single bytes where the size is no whole number of doubles. */
static void allreduce(size_t bytes) {
    if (bytes % 8) {
        EACH_PROBE(i, bytes) a[i] = (pass + i) % 4;
        MPI_Allreduce(a, b, bytes, MPI_UINT8_T, MPI_SUM, WORLD);
        EACH_PROBE(i, bytes) require(b[i] == (unsigned char)((pass + i) % 4 * size), "wrong sum");
        return;
    }
    double *x = (double *)a, *y = (double *)b;
    EACH_PROBE(i, bytes / 8) x[i] = pass + i + rank;
    MPI_Allreduce(x, y, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD);
    EACH_PROBE(i, bytes / 8) require(y[i] == (pass + i) * size + size * (size - 1) / 2, "wrong sum");
}

static void alltoall(size_t bytes) {
    size_t block = bytes / size;
    for (int to = 0; to < size; to++) fill(a + to * block, block, pass + rank * size + to);
    MPI_Alltoall(a, block, MPI_BYTE, b, block, MPI_BYTE, WORLD);
    for (int from = 0; from < size; from++) check(b + from * block, block, pass + from * size + rank);
}

/* The seconds that the slowest rank takes. `spent` also counts the barrier. */
static double batch(void (*work)(size_t), size_t bytes, long repeats) {
    double entered = MPI_Wtime(), slowest[2];
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < repeats; i++, pass++) work(bytes);
    double end = MPI_Wtime(), mine[2] = {end - start, end - entered};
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
        void (*work)(size_t) = !strncmp(argv[i], "pingpong_", 9)     ? pingpong
                               : !strncmp(argv[i], "bcast_", 6)      ? bcast
                               : !strncmp(argv[i], "allreduce_", 10) ? allreduce
                               : !strncmp(argv[i], "alltoall_", 9)   ? alltoall
                                                                     : NULL;
        require(work != NULL, "unknown operation");
        double seconds = measure(work, bytes_of(argv[i])) / (work == pingpong ? 2 : 1);
        if (rank == 0) printf("%s,%.4f\n", argv[i], seconds * 1e6), fflush(stdout);
    }
    return MPI_Finalize();
}
