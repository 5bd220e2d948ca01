// A stand-in for the CUDA driver that needs no GPU. It exists to catch mistakes in host code:
// device addresses fault when the host touches them, streams are asynchronous, and calls check
// their context, handles and ranges. These environment variables configure it:
//
//   STAND_IN_DEVICES     the number of devices (default 1)
//   STAND_IN_MEMORY_MIB  what one process may allocate on each device (default 1024)
//   STAND_IN_DELAY_US    a pause before each queued operation, to expose missing waits (default 0)
//
// One mutex guards all state. Only waits, queued operations and g++ run without it. Globals are
// leaked on purpose, because the streams' workers still use them while the process exits.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kernel.h"

#define ERRORS(X)                                                           \
    X(INVALID_VALUE, 1, "invalid argument")                                 \
    X(OUT_OF_MEMORY, 2, "out of memory")                                    \
    X(NOT_INITIALIZED, 3, "initialization error")                           \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                 \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                        \
    X(INVALID_CONTEXT, 201, "invalid device context")                       \
    X(INVALID_PTX, 218, "a PTX JIT compilation failed")                     \
    X(INVALID_HANDLE, 400, "invalid resource handle")                       \
    X(NOT_FOUND, 500, "named symbol not found")                             \
    X(NOT_READY, 600, "device not ready")                                   \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")     \
    X(CONTEXT_IS_DESTROYED, 709, "context is destroyed")                    \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                     \
    X(NOT_SUPPORTED, 801, "operation not supported")

#define ENUMERATOR(name, code, text) name = code,
enum Result { SUCCESS = 0, ERRORS(ENUMERATOR) };

#define TRY(call) do { if (Result error = (call)) return error; } while (0)
#define REQUIRE(condition, error) do { if (!(condition)) return error; } while (0)

// An entry point starts with one of these, which hold the mutex as `lock`.
#define NEED_INIT() Lock lock(driver_mutex); TRY(check_initialized())
#define NEED_CONTEXT() NEED_INIT(); TRY(check_context())

using Lock = std::unique_lock<std::mutex>;
inline std::mutex& driver_mutex = *new std::mutex;

constexpr unsigned THREADS_PER_BLOCK_MAX = 1024;

inline long setting(const char* name, long fallback) {
    const char* text = getenv(name);
    return text && *text ? atol(text) : fallback;
}

template <class T, class U> Result store(T* out, U value) {
    REQUIRE(out, INVALID_VALUE);
    *out = value;
    return SUCCESS;
}

// A device's primary context. There is no other kind.
struct Context {
    int device = 0;
    int references = 0;
    // A kernel's failure, which every later call in the context returns.
    Result sticky_error = SUCCESS;
};

// The live objects of one kind. Handles are never reused, so a stale one is always an error.
template <class T> class Handles {
public:
    void* add(std::shared_ptr<T> object) {
        return objects.emplace(reinterpret_cast<void*>(next += 16), object).first->first;
    }
    std::shared_ptr<T> find(void* handle) const {
        auto found = objects.find(handle);
        return found == objects.end() ? nullptr : found->second;
    }
    void remove(void* handle) { objects.erase(handle); }
    template <class Predicate> void remove_if(Predicate matches) {
        for (auto i = objects.begin(); i != objects.end();)
            i = matches(*i->second) ? objects.erase(i) : std::next(i);
    }

private:
    std::map<void*, std::shared_ptr<T>> objects;
    uintptr_t next = 0x1000;
};

// context.cpp
Result check_initialized();
Result check_context();
Context* current_context();

// stream.cpp. An operation's error becomes the context's sticky error.
using Operation = std::function<Result()>;
Result enqueue(void* stream, Operation operation);
Result wait_for_stream(Lock& lock, void* stream);
Result wait_for_context(Lock& lock, Context* context);
void destroy_streams_and_events(Context* context);

// memory.cpp. Gives where the data at a device or pinned address lives, or null unless all the
// bytes are in one allocation. With zero bytes, the address may be one past the end.
char* translate(uintptr_t address, size_t bytes);
void destroy_allocations(Context* context);

// module.cpp
void destroy_modules(Context* context);

// compile.cpp. Gives the kernel `name`, one of the `names` in `source`, or null if g++ fails.
const stand_in::HostKernel* compile_for_host(const std::string& source,
                                             const std::vector<std::string>& names,
                                             const std::string& name);
