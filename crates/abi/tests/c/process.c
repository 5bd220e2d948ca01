/* A rank as a process among signals, forks and small stacks. The argument picks the scene. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, number);
    return set;
}

/* A nonblocking write starts the library's second thread. */
static void blocks_signals(const char *path) {
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_iwrite_at(file, rank, "x", 1, MPI_CHAR, &request);
    int numbers[] = {SIGUSR2, SIGALRM, SIGTERM, SIGRTMIN + 9}, taken;
    for (int at = 0; at < 4; at++) {
        sigset_t set = only(numbers[at]);
        sigprocmask(SIG_BLOCK, &set, NULL);
        kill(getpid(), numbers[at]);
        usleep(5000);
        CHECK(!sigwait(&set, &taken) && taken == numbers[at]);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static volatile sig_atomic_t asked;
static void note(int number) { asked += number == SIGUSR1; }

/* Rank 0 catches SIGUSR1, rank 1 waits for it, rank 2 has blocked it, and any other would die of it. */
static void checkpoints(void) {
    sigset_t set = only(SIGUSR1);
    int taken = 0;
    if (rank == 0) sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
    if (rank == 1 || rank == 2) sigprocmask(SIG_BLOCK, &set, NULL);
    MPI_Barrier(WORLD);
    if (rank == 0) puts("ready");
    while (rank == 0 && !asked) usleep(1000);
    if (rank == 1) CHECK(!sigwait(&set, &taken));
    MPI_Barrier(WORLD);
    if (rank == 2) CHECK(!sigwait(&set, &taken));
    usleep(200000);
    CHECK(asked == (rank == 0));
}

/* A session has the library finish from an exit handler, which the child inherits. */
static void forks(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    for (int has_finalized = 0; has_finalized < 2; has_finalized++) {
        if (has_finalized) MPI_Finalize();
        int status, child = fork();
        if (!child) exit(7);
        if (waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 7) abort();
    }
    if (rank == 0) puts("ok");
    exit(0);
}

static int values[2][1 << 19];

static void *communicates(void *nothing) {
    MPI_Datatype column;
    MPI_Request request;
    MPI_Comm copy;
    MPI_Type_vector(1000, 1, 2, MPI_INT, &column), MPI_Type_commit(&column);
    MPI_Comm_dup(WORLD, &copy);
    for (int count = 1; count <= 1 << 18; count *= 8) {
        values[0][count - 1] = 1;
        MPI_Sendrecv(values[0], count, MPI_INT, next, 0, values[1], count, MPI_INT, previous, 0, copy, MPI_STATUS_IGNORE);
        MPI_Sendrecv(values[0], 1, column, rank, 0, values[1], 1, column, rank, 0, copy, MPI_STATUS_IGNORE);
        MPI_Alltoall(values[0], count / size, MPI_INT, values[1], count / size, MPI_INT, copy);
        MPI_Ibcast(values[0], count, MPI_INT, 0, copy, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(values[0], values[1], count, MPI_INT, MPI_SUM, copy);
        CHECK(values[1][count - 1] == size);
    }
    MPI_Comm_free(&copy), MPI_Type_free(&column);
    return nothing;
}

static void has_a_small_stack(void) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    long least = sysconf(_SC_THREAD_STACK_MIN);
    CHECK(!pthread_attr_setstacksize(&small, least > 16384 ? least : 16384));
    CHECK(!pthread_create(&thread, &small, communicates, NULL) && !pthread_join(thread, NULL));
}

int main(int count, char **words) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    CHECK(count > 1);
    if (!strcmp(words[1], "blocks")) blocks_signals(words[2]);
    else if (!strcmp(words[1], "checkpoints")) checkpoints();
    else if (!strcmp(words[1], "forks")) forks();
    else if (!strcmp(words[1], "small-stack")) has_a_small_stack();
    else communicates(NULL);
    return end();
}
