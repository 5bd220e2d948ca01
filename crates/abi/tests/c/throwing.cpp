// Each kind of callback throws, and the caller catches.
#include "check.h"

struct Thrown {};

#define THROWS(call)                                 \
    do {                                             \
        bool caught = false;                         \
        try { call; } catch (Thrown &) { caught = true; } \
        CHECK(caught);                               \
    } while (0)

static void handler(MPI_Comm *, int *, ...) { throw Thrown(); }
static void combine(void *, void *, int *, MPI_Datatype *) { throw Thrown(); }
static int copy(MPI_Comm, int, void *, void *, void *, int *) { throw Thrown(); }
static int forget(MPI_Comm, int, void *, void *) { throw Thrown(); }
static int query(void *, MPI_Status *) { throw Thrown(); }

int main() {
    int key, value = 1, total;
    MPI_Comm comm, other;
    MPI_Errhandler throwing;
    MPI_Op op;
    MPI_Request request;
    begin();
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(handler, &throwing), MPI_Comm_set_errhandler(comm, throwing);
    THROWS(MPI_Send(&value, 1, MPI_INT, size, 0, comm));
    THROWS(MPI_Send(&value, -1, MPI_INT, 0, 0, comm));

    MPI_Comm_create_keyval(copy, forget, &key, NULL), MPI_Comm_set_attr(comm, key, NULL);
    THROWS(MPI_Comm_dup(comm, &other));
    THROWS(MPI_Comm_delete_attr(comm, key));

    MPI_Grequest_start(query, NULL, NULL, NULL, &request), MPI_Grequest_complete(request);
    THROWS(MPI_Wait(&request, MPI_STATUS_IGNORE));

    MPI_Op_create(combine, 1, &op);
    THROWS(MPI_Reduce_local(&rank, &value, 1, MPI_INT, op));
    THROWS(MPI_Allreduce(&value, &total, 1, MPI_INT, op, comm));

    MPI_Allreduce(&value, &total, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(total == size);
    return end();
}
