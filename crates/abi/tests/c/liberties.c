/* What the standard forbids and other MPIs let pass. The argument names one, which --check reports. */
#include "check.h"

enum { ROOM = 3, RANKS_MAX = 4, UNTOUCHED = -1 };

static void signs(void) {
    int sent = 7;
    unsigned got = 0;
    unsigned long wide = rank;
    MPI_Request request;
    MPI_Message message;
    MPI_Sendrecv(&sent, 1, MPI_INT, next, 0, &got, 1, MPI_UNSIGNED, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(got == 7);
    MPI_Isend(&got, 1, MPI_UNSIGNED, next, 0, WORLD, &request);
    for (int found = sent = 0; !found;) MPI_Improbe(previous, 0, WORLD, &found, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&sent, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sent == 7);
    MPI_Iallreduce(MPI_IN_PLACE, &wide, 1, rank ? MPI_LONG : MPI_UNSIGNED_LONG, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(&wide, 1, rank ? MPI_LONG : MPI_UNSIGNED_LONG, 0, WORLD);
    CHECK((int)wide == size * (size - 1) / 2);
}

static int all[RANKS_MAX][ROOM];

static void *cleared(void) { return memset(all, UNTOUCHED, sizeof all); }

static void check_one_from_each(void) {
    for (int from = 0; from < size; from++) CHECK(all[from][0] == from && all[from][1] == UNTOUCHED);
}

static void counts(void) {
    int rooms[RANKS_MAX], places[RANKS_MAX], ones[RANKS_MAX], ranks[RANKS_MAX], own[RANKS_MAX];
    for (int i = 0; i < size; i++) rooms[i] = ROOM, places[i] = i * ROOM, ones[i] = 1, ranks[i] = i, own[i] = rank;
    MPI_Gather(&rank, 1, MPI_INT, cleared(), ROOM, MPI_INT, size - 1, WORLD);
    if (rank == size - 1) check_one_from_each();
    MPI_Gatherv(&rank, 1, MPI_INT, cleared(), rooms, places, MPI_INT, 0, WORLD);
    if (rank == 0) check_one_from_each();
    MPI_Allgather(&rank, 1, MPI_INT, cleared(), ROOM, MPI_INT, WORLD);
    check_one_from_each();
    MPI_Allgatherv(&rank, 1, MPI_INT, cleared(), rooms, places, MPI_INT, WORLD);
    check_one_from_each();
    MPI_Alltoall(own, 1, MPI_INT, cleared(), ROOM, MPI_INT, WORLD);
    check_one_from_each();
    MPI_Scatterv(ranks, ones, ranks, MPI_INT, cleared(), ROOM, MPI_INT, 0, WORLD);
    CHECK(all[0][0] == rank && all[0][1] == UNTOUCHED);
}

static void open_requests(void) {
    static int stop, unheard, never;
    MPI_Comm signals;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &signals);
    if (rank > 0) MPI_Ibcast(&stop, 1, MPI_INT, 0, signals, &request);
    else MPI_Ibcast(&unheard, 1, MPI_INT, 0, WORLD, &request);
    MPI_Irecv(&never, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
}

static void empty_grid(void) {
    int place;
    MPI_Cart_map(WORLD, 2, (int[]){1, 0}, (int[]){0, 0}, &place);
    CHECK(place == MPI_UNDEFINED);
}

static int world_of_a_session(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    if (rank == 0) puts("ok");
    return MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    const char *which = argv[argc - 1];
    if (!strcmp(which, "session")) return world_of_a_session();
    begin();
    if (!strcmp(which, "signs")) signs();
    else if (!strcmp(which, "counts")) counts();
    else if (!strcmp(which, "open")) open_requests();
    else empty_grid();
    return end();
}
