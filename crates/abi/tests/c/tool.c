/* The tool interface. With an argument, counting begins only after MPI_Init. */
#include "check.h"

typedef unsigned long long Number;

static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name) {
    int index, count;
    MPI_T_cvar_handle handle;
    CHECK(!MPI_T_cvar_get_index(name, &index) && !MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) && count == 1);
    return handle;
}

static MPI_T_pvar_handle variable(const char *name, int class) {
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK(!MPI_T_pvar_get_index(name, class, &index));
    CHECK(!MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) && count == 1);
    return handle;
}

static Number value_of(MPI_T_pvar_handle handle) {
    Number value;
    CHECK(!MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void pass_on(int messages) {
    int out[5] = {0}, in[5];
    while (messages--) MPI_Sendrecv(out, 5, MPI_INT, next, 0, in, 5, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void descriptions(void) {
    char name[64], text[8];
    int controls, counters, count, index, scope, length = 0, room = sizeof text, members[64];
    MPI_Datatype type;
    CHECK(!MPI_T_cvar_get_num(&controls) && !MPI_T_pvar_get_num(&counters) && controls > 0 && counters > 0);
    CHECK(!MPI_T_cvar_get_info(0, NULL, &length, NULL, &type, NULL, text, &room, NULL, &scope));
    CHECK(type == MPI_UNSIGNED_LONG_LONG && scope == MPI_T_SCOPE_LOCAL && strlen(text) == 7 && room > 8);
    CHECK(!MPI_T_cvar_get_info(0, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK(length == (int)strlen(name) + 1 && !MPI_T_cvar_get_index(name, &index) && index == 0);
    CHECK(MPI_T_cvar_get_info(controls, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_cvar_get_index("no such", &index) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_pvar_get_index("collectives", MPI_T_PVAR_CLASS_TIMER, &index) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);

    CHECK(!MPI_T_category_get_index("report", &index));
    CHECK(!MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &length, &count, NULL) && !length && count == counters);
    members[2] = -1;
    CHECK(!MPI_T_category_get_pvars(index, 2, members) && members[1] == 1 && members[2] == -1);
    CHECK(!MPI_T_event_get_num(&count) && count == 0 && !MPI_T_source_get_num(&count) && count == 0);
    CHECK(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &count, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE);
}

static void counting(void) {
    MPI_T_pvar_handle sent = variable("messages_sent", MPI_T_PVAR_CLASS_COUNTER),
                      bytes = variable("bytes_received", MPI_T_PVAR_CLASS_AGGREGATE),
                      calls = variable("collectives", MPI_T_PVAR_CLASS_COUNTER),
                      waiting = variable("waiting_seconds", MPI_T_PVAR_CLASS_TIMER), freed = sent;
    Number value = 100;
    double seconds;
    pass_on(1);
    CHECK(value_of(sent) == 0 && !MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    pass_on(3);
    CHECK(value_of(sent) == 3 && value_of(bytes) == 60 && !MPI_T_pvar_stop(session, sent));
    pass_on(1);
    CHECK(value_of(sent) == 3 && value_of(bytes) == 80);
    CHECK(!MPI_T_pvar_write(session, sent, &value) && !MPI_T_pvar_start(session, sent));
    pass_on(1);
    CHECK(!MPI_T_pvar_readreset(session, sent, &value) && value == 101 && value_of(sent) == 0);
    MPI_Barrier(WORLD), MPI_Bcast(&value, 1, MPI_UNSIGNED_LONG_LONG, 0, WORLD);
    CHECK(value_of(calls) == 2 && !MPI_T_pvar_read(session, waiting, &seconds) && seconds > 0);
    CHECK(!MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES) && value_of(calls) == 0 && value_of(bytes) == 0);
    CHECK(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &value) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(!MPI_T_pvar_handle_free(session, &sent) && sent == MPI_T_PVAR_HANDLE_NULL);
    CHECK(MPI_T_pvar_read(session, freed, &value) == MPI_T_ERR_INVALID_HANDLE);
}

/* With no eager messages, a send cannot end before its receive has been posted. */
static void the_thresholds_are_obeyed(void) {
    static char out[1 << 15], in[1 << 15];
    int is_done;
    MPI_Request request;
    MPI_Isend(out, sizeof out, MPI_CHAR, next, 1, WORLD, &request);
    MPI_Probe(previous, 1, WORLD, MPI_STATUS_IGNORE), MPI_Barrier(WORLD);
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), MPI_Barrier(WORLD);
    CHECK(!is_done || size == 1);
    MPI_Recv(in, sizeof in, MPI_CHAR, previous, 1, WORLD, MPI_STATUS_IGNORE), MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int level, count, is_late = argv[argc - 1] != argv[0];
    Number limit = 1 << 14, read;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    CHECK(!MPI_T_init_thread(MPI_THREAD_FUNNELED, &level) && level == MPI_THREAD_FUNNELED);
    CHECK(!MPI_T_init_thread(MPI_THREAD_SINGLE, &level) && !MPI_T_finalize() && !MPI_T_pvar_session_create(&session));
    descriptions();
    MPI_T_cvar_handle eager = control("shm_eager_bytes_max");
    CHECK(!MPI_T_cvar_write(eager, &limit) && !MPI_T_cvar_write(control("network_eager_bytes_max"), &limit));
    MPI_T_pvar_handle early = variable("messages_received", MPI_T_PVAR_CLASS_COUNTER);
    CHECK(is_late || !MPI_T_pvar_start(session, early));

    begin();
    pass_on(2);
    CHECK(value_of(early) == (is_late ? 0 : 2));
    CHECK(MPI_T_cvar_write(eager, &limit) == MPI_T_ERR_CVAR_SET_NEVER && !MPI_T_cvar_read(eager, &read) && read == limit);
    counting(), the_thresholds_are_obeyed();
    int code = end();

    MPI_T_pvar_session freed = session;
    CHECK(value_of(early) > 0 && !MPI_T_pvar_session_free(&session) && session == MPI_T_PVAR_SESSION_NULL);
    CHECK(MPI_T_pvar_start(freed, early) == MPI_T_ERR_INVALID_SESSION);
    CHECK(!MPI_T_cvar_handle_free(&eager) && MPI_T_cvar_read(eager, &read) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(!MPI_T_finalize() && MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    return code;
}
