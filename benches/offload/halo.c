/* A halo exchange on an OpenCL buffer by hand: the six faces go to the host, through MPI and back.
   It prints the median microseconds of one exchange of a cube of SIDE cells. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 9
#define CHECK(condition) if (!(condition)) fprintf(stderr, "not %s\n", #condition), MPI_Abort(MPI_COMM_WORLD, 1)

static size_t side;
static int neighbors[6];
static double *edges[6], *ghosts[6];
static MPI_Comm cart;
static cl_command_queue queue;
static cl_mem grid;

/* Face 2 * axis is the lower, and OpenCL counts axes from the fastest, in bytes along that. */
static void copy_face(int face, int is_ghost) {
    size_t origin[3] = {1, 1, 1}, region[3] = {side, side, side}, start[3] = {0};
    size_t row = (side + 2) * sizeof(double), plane = (side + 2) * row;
    origin[2 - face / 2] = face % 2 ? side + is_ghost : 1 - is_ghost;
    region[2 - face / 2] = 1;
    origin[0] *= sizeof(double), region[0] *= sizeof(double);
    CHECK(!(is_ghost
        ? clEnqueueWriteBufferRect(queue, grid, CL_FALSE, origin, start, region, row, plane, 0, 0, ghosts[face], 0, NULL, NULL)
        : clEnqueueReadBufferRect(queue, grid, CL_FALSE, origin, start, region, row, plane, 0, 0, edges[face], 0, NULL, NULL)));
}

/* The writes are left in the queue, and the next exchange's one wait covers them too. */
static void exchange(void) {
    MPI_Request requests[12];
    MPI_Status statuses[12];
    for (int face = 0; face < 6; face++) copy_face(face, 0);
    CHECK(!clFinish(queue));
    for (int face = 0; face < 6; face++) {
        MPI_Irecv(ghosts[face], side * side, MPI_DOUBLE, neighbors[face], face ^ 1, cart, &requests[face]);
        MPI_Isend(edges[face], side * side, MPI_DOUBLE, neighbors[face], face, cart, &requests[6 + face]);
    }
    MPI_Waitall(12, requests, statuses);
    for (int face = 0; face < 6; face++) copy_face(face, 1);
}

static double seconds_each(int count) {
    MPI_Barrier(cart);
    double began = MPI_Wtime();
    for (int number = 0; number < count; number++) exchange();
    CHECK(!clFinish(queue));
    double time = (MPI_Wtime() - began) / count;
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, cart);
    return time;
}

static int compare(const void *one, const void *other) {
    return (*(double *)one > *(double *)other) - (*(double *)one < *(double *)other);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    CHECK(argc == 2 && (side = atoi(argv[1])) > 0);
    int rank, size, dims[3] = {0}, periodic[3] = {1, 1, 1};
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 3, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periodic, 0, &cart);
    for (int axis = 0; axis < 3; axis++) MPI_Cart_shift(cart, axis, 1, &neighbors[2 * axis], &neighbors[2 * axis + 1]);
    for (int face = 0; face < 6; face++) edges[face] = calloc(side * side, 8), ghosts[face] = calloc(side * side, 8);

    size_t row = side + 2, plane = row * row, count = plane * row, first = plane + row + 1;
    double *cells = malloc(count * sizeof(double)), times[ROUNDS];
    for (size_t at = 0; at < count; at++) cells[at] = at + 1e9 * rank;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    grid = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, count * sizeof(double), cells, NULL);

    seconds_each(3);
    int repetitions = 2 + 0.02 / seconds_each(3);
    for (int round = 0; round < ROUNDS; round++) times[round] = seconds_each(repetitions);
    qsort(times, ROUNDS, sizeof(double), compare);

    CHECK(!clEnqueueReadBuffer(queue, grid, CL_TRUE, 0, count * sizeof(double), cells, 0, NULL, NULL));
    size_t steps[3] = {plane, row, 1};
    for (int axis = 0; axis < 3; axis++)
        CHECK(cells[first - steps[axis]] == first + (side - 1) * steps[axis] + 1e9 * neighbors[2 * axis]);
    if (rank == 0) printf("%.1f\n", times[ROUNDS / 2] * 1e6);
    return MPI_Finalize();
}
