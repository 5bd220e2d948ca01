/* With an argument it makes that fatal mistake. With none it checks the errors that are returned. */
#include "check.h"

static int handled, deleted;

static void note(MPI_Comm *comm, int *code, ...) { (void)comm, handled = *code; }

static int count_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    return deleted++, MPI_SUCCESS;
}

static int explains(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return strstr(text, words) != NULL;
}

static void stray_errors_go_to_the_world_until_self_has_a_handler(void) {
    int bytes;
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Type_size(MPI_DATATYPE_NULL, &bytes) == MPI_ERR_TYPE && handled == MPI_ERR_TYPE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(MPI_Group_size(MPI_GROUP_NULL, &bytes) == MPI_ERR_GROUP && handled == MPI_ERR_TYPE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void disagree(const char *how) {
    int total;
    MPI_Request request;
    if (!strcmp(how, "order") && rank == 0) MPI_Barrier(WORLD);
    if (!strcmp(how, "form") && rank == 0) {
        MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, WORLD);
        return;
    }
    MPI_Op op = !strcmp(how, "operator") && rank == 0 ? MPI_MAX : MPI_SUM;
    MPI_Iallreduce(&rank, &total, 1, MPI_INT, op, WORLD, &request);
    if (!strcmp(how, "order") && rank == 1) MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void returned(void) {
    int values[2] = {0}, key;
    float real;
    MPI_Comm comm, copy;
    MPI_Errhandler handler;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Datatype pair;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);

    CHECK(MPI_Send(values, 1, MPI_INT, size, 0, comm) == MPI_ERR_RANK && handled == MPI_ERR_RANK);
    CHECK(explains(MPI_ERR_RANK, "MPI_Send: rank"));
    CHECK(MPI_Send(values, -1, MPI_INT, 0, 0, comm) == MPI_ERR_COUNT);
    CHECK(MPI_Send(NULL, 1, MPI_INT, 0, 0, comm) == MPI_ERR_BUFFER);
    CHECK(MPI_Bsend(values, 1, MPI_INT, 0, 0, comm) == MPI_ERR_BUFFER);
    CHECK(MPI_Send(values, 1, MPI_INT, 0, -7, comm) == MPI_ERR_TAG);
    CHECK(MPI_Send(values, 1, (MPI_Datatype)comm, 0, 0, comm) == MPI_ERR_TYPE);
    int too_many = size + 1;
    CHECK(MPI_Cart_create(comm, 1, &too_many, values, 0, &copy) == MPI_ERR_ARG && copy == MPI_COMM_NULL);
    CHECK(MPI_Barrier(MPI_COMM_NULL) == MPI_ERR_COMM);
    CHECK(MPI_Bcast(values, 1, MPI_INT, size, comm) == MPI_ERR_ROOT);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_FLOAT, MPI_BAND, comm) == MPI_ERR_OP);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    CHECK(MPI_Send(values, 1, pair, 0, 0, comm) == MPI_ERR_TYPE && explains(MPI_ERR_TYPE, "MPI_Type_commit"));
    CHECK(MPI_Sendrecv(values, 1, MPI_INT, next, 0, &real, 1, MPI_FLOAT, previous, 0, comm, statuses) == MPI_ERR_TYPE);
    CHECK(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);

    MPI_Isend(values, 2, MPI_INT, next, 0, comm, &requests[0]);
    MPI_Irecv(&key, 1, MPI_INT, previous, 0, comm, &requests[1]);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS && handled == MPI_ERR_TRUNCATE);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);

    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &key, NULL);
    MPI_Comm_set_attr(comm, key, values);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_dup(comm, &copy);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(copy)) == copy);
    MPI_Comm_free(&comm), MPI_Comm_free(&copy);
    CHECK(deleted == 2);
}

static void hold_a_lock_through_a_barrier(void) {
    MPI_Win win;
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "early")) MPI_Barrier(WORLD);
    begin();
    if (argc == 1) stray_errors_go_to_the_world_until_self_has_a_handler(), returned();
    else if (!strcmp(argv[1], "disagree")) disagree(argv[2]);
    else if (!strcmp(argv[1], "rank") && rank == 1) MPI_Send(&rank, 1, MPI_INT, 5, 0, WORLD);
    else if (!strcmp(argv[1], "abort") && rank == 1) printf("last words\n"), MPI_Abort(WORLD, 42);
    else if (!strcmp(argv[1], "lock")) hold_a_lock_through_a_barrier();
    else if (!strcmp(argv[1], "deadlock") && rank == 0) MPI_Recv(&size, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    else if (!strcmp(argv[1], "deadlock")) MPI_Barrier(WORLD);
    return end();
}
