/* Two ranks that wait for each other, in the circumstances that the argument names. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

/* It takes longer than a verdict does. */
static void leave(int number) { (void)number, sleep(2), _exit(7); }

static void *idle(void *work) { return sem_wait(work), NULL; }

static void *send_late(void *unused) { return sleep(2), MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD), unused; }

/* It holds the stream's lock for ever. */
static void *read_input(void *unused) { return getchar(), unused; }

/* Two of these take turns for longer than a verdict does, and then one sends. */
static sem_t turns[2];
static void *take_turns(void *second) {
    int me = second != NULL;
    for (time_t start = time(NULL); me || time(NULL) - start < 4; sem_post(&turns[!me])) sem_wait(&turns[me]);
    return MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD), NULL;
}

/* Without a mistake: it tests in vain all the time, but computes or talks in between. */
static void work(int talks) {
    int found, is_over = 0;
    for (double start = MPI_Wtime(); !is_over;) {
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
        is_over = MPI_Wtime() - start > 15;
        if (talks) {
            nanosleep(&(struct timespec){0, 5000000}, NULL);
            MPI_Bcast(&is_over, 1, MPI_INT, 0, WORLD);
        } else if (rank == 0) {
            for (clock_t began = clock(); clock() - began < CLOCKS_PER_SEC / 100;) {}
        } else {
            nanosleep(&(struct timespec){0, 5000000}, NULL);
        }
    }
}

static void poll_in_vain(void) {
    int found, value;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, next, 3, WORLD, &request);
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 20; nanosleep(&(struct timespec){0, 5000000}, NULL)) {
        if (rank == 0) MPI_Test(&request, &found, MPI_STATUS_IGNORE);
        else MPI_Iprobe(next, 0, WORLD, &found, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    int level;
    pthread_t thread;
    sem_t no_work;
    timer_t timer;
    MPI_Init_thread(NULL, NULL, strstr(how, "funneled") ? MPI_THREAD_FUNNELED : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    next = 1 - rank;
    if (!strcmp(how, "poll")) return poll_in_vain(), end();
    if (!strcmp(how, "talk") || !strcmp(how, "compute")) return work(!strcmp(how, "talk")), end();
    if (!strcmp(how, "exit") && rank == 1) return 0;

    if (!strcmp(how, "funneled-reader")) {
        int ends[2];
        if (pipe(ends) || dup2(ends[0], 0) || pthread_create(&thread, NULL, read_input, NULL)) return 2;
        /* Rank 1 waits in vain for long enough to be asked. */
        sleep(rank == 0 ? 3 : 1);
        MPI_Barrier(WORLD);
        fclose(fopen("/dev/null", "r"));
        if (rank == 0) puts("ok");
        _exit(MPI_Finalize());
    }
    if (!strcmp(how, "turns")) {
        sem_init(&turns[0], 0, 1), sem_init(&turns[1], 0, 0);
        pthread_create(&thread, NULL, take_turns, &level), pthread_create(&thread, NULL, take_turns, NULL);
    }
    sem_init(&no_work, 0, 0);
    if (!strcmp(how, "funneled")) pthread_create(&thread, NULL, idle, &no_work);
    if (!strcmp(how, "late")) pthread_create(&thread, NULL, send_late, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave}, NULL);
    if (!strcmp(how, "alarm") && rank == 1) alarm(2);
    if (!strcmp(how, "timer") && rank == 1) {
        timer_create(CLOCK_MONOTONIC, NULL, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {2, 0}}, NULL);
    }
    MPI_Recv(&level, 1, MPI_INT, next, 0, WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(how, "late") || !strcmp(how, "turns")) pthread_join(thread, NULL);
    return end();
}
