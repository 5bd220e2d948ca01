/* Mistakes that only --check names. The arguments are one of them, and "wrong" or "twin". */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static int wrong, values[4], sent[4];
static MPI_Request requests[4];

/* Two columns interleave, but share no byte. */
static void overlap(void) {
    MPI_Datatype column;
    MPI_Type_vector(2, 1, 2, MPI_INT, &column), MPI_Type_commit(&column);
    MPI_Irecv(values, 1, column, previous, 0, WORLD, &requests[0]);
    if (wrong) MPI_Irecv(values + 2, 2, MPI_INT, previous, 1, WORLD, &requests[1]);
    else MPI_Irecv(values + 1, 1, column, previous, 1, WORLD, &requests[1]);
    MPI_Send(sent, 2, MPI_INT, next, 0, WORLD), MPI_Send(sent, 2, MPI_INT, next, 1, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(sent, 4, MPI_INT, next, 0, values, 4, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void changed(const char *how) {
    if (!strcmp(how, "changed")) MPI_Isend(sent, 4, MPI_INT, next, 0, WORLD, requests);
    else if (!strcmp(how, "changed-input")) MPI_Iallreduce(sent, values, 4, MPI_INT, MPI_SUM, WORLD, requests);
    else MPI_Send_init(sent, 4, MPI_INT, next, 0, WORLD, requests), sent[0]++, MPI_Start(requests);
    sent[3] += wrong;
    if (strcmp(how, "changed-input")) MPI_Recv(values, 4, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void left_open(void) {
    MPI_Irecv(values, 1, MPI_INT, previous, 9, WORLD, &requests[0]);
    MPI_Isend(sent, 1, MPI_INT, next, 0, WORLD, &requests[1]);
    MPI_Recv(values + 1, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    if (!wrong) MPI_Cancel(&requests[0]), MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_Request_free(&requests[1]);
}

static void window(void) {
    MPI_Win win;
    MPI_Win_create(values, sizeof values, 1, MPI_INFO_NULL, WORLD, &win);
    if (!wrong) MPI_Win_free(&win);
}

static void *barrier(void *unused) { return MPI_Barrier(WORLD), unused; }

static void *receive(void *unused) { return MPI_Recv(values, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE), unused; }

/* The send comes while another thread is in its receive. */
static void together(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, receive, NULL);
    sleep(1), MPI_Send(sent, 1, MPI_INT, next, 0, WORLD);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    const char *which = argv[1];
    int level;
    pthread_t thread;
    wrong = !strcmp(argv[argc - 1], "wrong");
    if (!strcmp(which, "together")) level = wrong ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE;
    else level = wrong ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED;
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    next = previous = 1 - rank;
    if (!strcmp(which, "overlap")) overlap();
    else if (!strcmp(which, "open")) left_open();
    else if (!strcmp(which, "window")) window();
    else if (!strcmp(which, "thread")) pthread_create(&thread, NULL, barrier, NULL), pthread_join(thread, NULL);
    else if (!strcmp(which, "together")) together();
    else changed(which);
    return end();
}
