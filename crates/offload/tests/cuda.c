/* Device pointers in MPI calls. As CUDA's runtime does, it loads the driver after MPI_Init. */
#include <dlfcn.h>

#include "../../abi/tests/c/check.h"

static int (*device_alloc)(void *, size_t), (*device_free)(void *);
static int (*to_device)(void *, const void *, size_t), (*to_host)(void *, const void *, size_t);
static int (*set_later)(void *, unsigned char, size_t, void *), (*synchronize)(void);

static void load_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
    CHECK(driver);
    int (*init)(int) = dlsym(driver, "cuInit");
    int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    int (*set_current)(void *) = dlsym(driver, "cuCtxSetCurrent");
    /* The driver is loaded but not started, and host buffers must go on working. */
    int sum;
    MPI_Allreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size * size && !init(0) && !retain(&context, 0) && !set_current(context));
    device_alloc = dlsym(driver, "cuMemAlloc_v2"), device_free = dlsym(driver, "cuMemFree_v2");
    to_device = dlsym(driver, "cuMemcpyHtoD_v2"), to_host = dlsym(driver, "cuMemcpyDtoH_v2");
    set_later = dlsym(driver, "cuMemsetD8Async"), synchronize = dlsym(driver, "cuCtxSynchronize");
}

static int value(int owner, int at) { return owner * 10000000 + at; }

/* The copy may still be in the default stream when this returns. */
static int *on_device(int count, int owner) {
    int *device, *host = malloc(count * sizeof(int));
    for (int at = 0; at < count; at++) host[at] = value(owner, at);
    CHECK(!device_alloc(&device, count * sizeof(int)) && !to_device(device, host, count * sizeof(int)));
    free(host);
    return device;
}

#define EXPECT(device, count, expected)                              \
    do {                                                             \
        int *host = malloc((count) * sizeof(int));                   \
        CHECK(!to_host(host, device, (count) * sizeof(int)));        \
        for (int at = 0; at < (count); at++) CHECK(host[at] == (expected)); \
        free(host);                                                  \
    } while (0)

static void point_to_point(int count) {
    int *out = on_device(count, rank), *into = on_device(count, 99), *copy = malloc(count * sizeof(int));
    MPI_Sendrecv(out, count, MPI_INT, next, 0, into, count, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT(into, count, value(previous, at));
    MPI_Sendrecv(into, count, MPI_INT, previous, 0, copy, count, MPI_INT, next, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(copy[count - 1] == value(rank, count - 1));
    MPI_Sendrecv_replace(into, count, MPI_INT, previous, 0, next, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT(into, count, value(rank, at));

    MPI_Request requests[2];
    MPI_Recv_init(into, count, MPI_INT, previous, 1, WORLD, &requests[0]);
    MPI_Send_init(out, count, MPI_INT, next, 1, WORLD, &requests[1]);
    for (int round = 1; round <= 3; round++) {
        CHECK(!set_later(out, round, count * sizeof(int), NULL));
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT(into, count, round * 0x01010101);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    free(copy), device_free(out), device_free(into);
}

static void datatypes(int count) {
    int *out = on_device(3 * count + 1, rank), *into = on_device(3 * count + 1, 99), position = 0;
    MPI_Datatype column, backwards;
    MPI_Type_vector(count, 1, 3, MPI_INT, &column), MPI_Type_commit(&column);
    MPI_Type_vector(count, 1, -3, MPI_INT, &backwards), MPI_Type_commit(&backwards);
    MPI_Sendrecv(out + 1, 1, column, next, 0, into + 3 * count, 1, backwards, previous, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT(into, 3 * count + 1, at && at % 3 == 0 ? value(previous, 1 + 3 * count - at) : value(99, at));
    MPI_Pack(out, 1, column, into, count * sizeof(int), &position, WORLD);
    EXPECT(into, count, value(rank, 3 * at));
    MPI_Type_free(&column), MPI_Type_free(&backwards), device_free(out), device_free(into);
}

static void collectives(int count) {
    int *own = on_device(count, rank), *all = on_device(size * count, rank), ranks = size * (size - 1) / 2;
    MPI_Allreduce(own, all, count, MPI_INT, MPI_SUM, WORLD);
    EXPECT(all, count, value(ranks, size * at));
    MPI_Request request;
    MPI_Iallgather(own, count, MPI_INT, all, count, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(all, size * count, value(at / count, at % count));
    /* Ranks need not agree on where their buffers are. */
    int *host = calloc(count, sizeof(int));
    MPI_Bcast(rank == 1 ? host : own, count, MPI_INT, 0, WORLD);
    if (rank == 1) CHECK(host[count - 1] == count - 1);
    else EXPECT(own, count, at);
    free(host), device_free(own), device_free(all);
}

static void windows(void) {
    int *device = on_device(4, rank), *part;
    MPI_Win window;
    MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &part, &window);
    MPI_Win_fence(0, window);
    MPI_Put(device, 4, MPI_INT, next, 0, 4, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(part[3] == value(previous, 3));
    MPI_Get(device, 4, MPI_INT, rank ? previous : size - 1, 0, 4, MPI_INT, window);
    MPI_Win_fence(0, window);
    EXPECT(device, 4, value((previous + size - 1) % size, at));
    MPI_Win_free(&window);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int class, code = MPI_Win_create(device, 4, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Error_class(code, &class);
    CHECK(class == MPI_ERR_BASE);
    device_free(device);
}

int main(void) {
    begin();
    load_driver();
    int counts[] = {1, 1000, 40000, 700001}, is_set;
    for (int at = 0; at < 4; at++) point_to_point(counts[at]), datatypes(counts[at]), collectives(counts[at]);
    windows();
    char kinds[100];
    MPI_Info info;
    MPI_Comm_get_info(WORLD, &info);
    MPI_Info_get(info, "mpi_memory_alloc_kinds", sizeof kinds - 1, kinds, &is_set);
    CHECK(is_set && !strcmp(kinds, "mpi,system,cuda") && !synchronize());
    return end();
}
