/* The twin of examples/sor in portable MPI: the same blocks, overlap and arithmetic.
 * Usage: sor --size N --iterations K */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { UP, DOWN, LEFT, RIGHT, SIDES };

static long height, width, stride, parity;
static double omega, *cells;
static MPI_Comm cart;

/* Where each side's edge and ghosts lie in `cells`, and the buffers in which they travel. */
static struct side {
    int neighbour;
    long edge, ghost, step, count;
    double *outgoing, *incoming;
} sides[SIDES];

static double larger(double a, double b) { return a > b ? a : b; }

/* Moves each cell of one colour past the mean of its neighbours, and returns the largest change. */
static double relax(int colour, long top, long bottom, long start, long end) {
    const double factor = omega;
    double largest = 0;
    for (long row = top; row < bottom; row++) {
        double *here = cells + row * stride;
        const double *above = here - stride, *below = here + stride;
        long first = start + (parity + row + start + colour) % 2;
        double left = here[first - 1];
        for (long at = first; at < end; at += 2) {
            double right = here[at + 1];
            double change = factor * (0.25 * (above[at] + below[at] + left + right) - here[at]);
            here[at] += change;
            largest = larger(largest, fabs(change));
            left = right;
        }
    }
    return largest;
}

static double sweep(void) {
    double largest = 0;
    for (int colour = 0; colour < 2; colour++) {
        MPI_Request requests[2 * SIDES];
        int count = 0;
        for (struct side *s = sides; s < sides + SIDES; s++) {
            if (s->neighbour == MPI_PROC_NULL) continue;
            for (long i = 0; i < s->count; i++) s->outgoing[i] = cells[s->edge + i * s->step];
            MPI_Irecv(s->incoming, s->count, MPI_DOUBLE, s->neighbour, 0, cart, &requests[count++]);
            MPI_Isend(s->outgoing, s->count, MPI_DOUBLE, s->neighbour, 0, cart, &requests[count++]);
        }
        largest = larger(largest, relax(colour, 2, height, 2, width));
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        for (struct side *s = sides; s < sides + SIDES; s++) {
            if (s->neighbour == MPI_PROC_NULL) continue;
            for (long i = 0; i < s->count; i++) cells[s->ghost + i * s->step] = s->incoming[i];
        }
        largest = larger(largest, relax(colour, 1, 2, 1, width + 1));
        largest = larger(largest, relax(colour, height, height + 1, 1, width + 1));
        largest = larger(largest, relax(colour, 2, height, 1, 2));
        largest = larger(largest, relax(colour, 2, height, width, width + 1));
    }
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, cart);
    return largest;
}

/* Where block `index` of `blocks` starts. The longer blocks come first. */
static long cut(long size, int blocks, int index) {
    return index * (size / blocks) + (index < size % blocks ? index : size % blocks);
}

int main(int argc, char **argv) {
    int rank, ranks, dims[2] = {0, 0}, periods[2] = {0, 0}, at[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, dims);
    long size = argc == 5 ? atol(argv[2]) : 0, iterations = argc == 5 ? atol(argv[4]) : 0;
    if (size < 2 * dims[0] || iterations < 1) {
        fprintf(stderr, "usage: sor --size N --iterations K, with 2 x 2 cells a rank or more\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &cart);
    MPI_Comm_rank(cart, &rank);
    MPI_Cart_coords(cart, rank, 2, at);
    long top = cut(size, dims[0], at[0]), start = cut(size, dims[1], at[1]);
    height = cut(size, dims[0], at[0] + 1) - top, width = cut(size, dims[1], at[1] + 1) - start;
    stride = width + 2, parity = (top + start) % 2;
    omega = 2 / (1 + sin(M_PI / (size + 1)));
    cells = calloc((height + 2) * stride, sizeof *cells);
    for (long i = 0; top == 0 && i < stride; i++) cells[i] = 1;
    sides[UP] = (struct side){0, stride + 1, 1, 1, width};
    sides[DOWN] = (struct side){0, height * stride + 1, (height + 1) * stride + 1, 1, width};
    sides[LEFT] = (struct side){0, stride + 1, stride, stride, height};
    sides[RIGHT] = (struct side){0, stride + width, stride + width + 1, stride, height};
    MPI_Cart_shift(cart, 0, 1, &sides[UP].neighbour, &sides[DOWN].neighbour);
    MPI_Cart_shift(cart, 1, 1, &sides[LEFT].neighbour, &sides[RIGHT].neighbour);
    for (struct side *s = sides; s < sides + SIDES; s++)
        s->outgoing = calloc(s->count, sizeof(double)), s->incoming = calloc(s->count, sizeof(double));

    double began = MPI_Wtime(), residual = 0;
    for (long i = 0; i < iterations; i++) residual = sweep();
    double seconds = MPI_Wtime() - began;
    if (rank == 0) printf("after %ld iterations: residual %.3e, %.3f s\n", iterations, residual, seconds);
    return MPI_Finalize();
}
