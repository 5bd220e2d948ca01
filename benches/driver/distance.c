/* Until its input closes, prints "seconds microseconds" rows: the monotonic clock, and how long a cache line then took
 * from one of the first two cores to the other. Its threads take the cores from whoever has them, for some
 * microseconds in each period. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROUND_TRIPS = 32 };
static const double PERIOD_SECONDS = 0.02;

static _Alignas(128) atomic_ulong turn;
static _Alignas(128) _Atomic double next_start;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

/* Waits for the turn `mine`, hands the line over, and returns this side's next turn. */
static unsigned long hop(unsigned long mine) {
    while (atomic_load_explicit(&turn, memory_order_acquire) != mine) {}
    atomic_store_explicit(&turn, mine + 1, memory_order_release);
    return mine + 2;
}

static void *bounce(void *side) {
    for (unsigned long mine = (unsigned long)side;;) {
        if (!side) next_start = now() + PERIOD_SECONDS;
        /* Both are awake after these. */
        mine = hop(mine);
        double start = next_start;
        mine = hop(mine);
        double began = now();
        for (int i = 0; i < ROUND_TRIPS; i++) mine = hop(mine);
        if (!side) printf("%.4f %.4f\n", began, (now() - began) / ROUND_TRIPS / 2 * 1e6);
        struct timespec until = {start, (start - (time_t)start) * 1e9};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    }
    return NULL;
}

static int start_on(int core, unsigned long side) {
    pthread_t thread;
    pthread_attr_t attributes;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
    pthread_attr_setschedparam(&attributes, &(struct sched_param){1});
    return pthread_create(&thread, &attributes, bounce, (void *)side);
}

int main(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) || CPU_COUNT(&allowed) < 2) {
        fputs("it needs two cores\n", stderr);
        return 1;
    }
    for (int core = 0, side = 0; side < 2; core++) {
        int error = CPU_ISSET(core, &allowed) ? start_on(core, side++) : 0;
        if (error) {
            fprintf(stderr, "no real-time thread on core %d: %s\n", core, strerror(error));
            return 1;
        }
    }
    while (read(0, &(char){0}, 1) > 0) {}
    return 0;
}
