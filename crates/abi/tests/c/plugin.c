/* A library that owns MPI from its constructor to its destructor, or with HOST the program that loads it. */
#include <dlfcn.h>

#include "check.h"

#ifdef HOST
int main(int count, char **words) {
    void *plugin = dlopen(words[count - 1], RTLD_NOW | RTLD_LOCAL);
    return !plugin || dlclose(plugin) || !getenv("PLUGIN_HAS_ENDED");
}
#else
int setenv(const char *, const char *, int);

static void communicate(void) {
    static int values[1 << 18];
    int ranks = 1;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(values, 1 << 18, MPI_INT, 0, WORLD);
    CHECK(ranks == size);
}

__attribute__((constructor)) static void load(void) { begin(), communicate(); }

__attribute__((destructor)) static void unload(void) { communicate(), end(), setenv("PLUGIN_HAS_ENDED", "1", 1); }
#endif
