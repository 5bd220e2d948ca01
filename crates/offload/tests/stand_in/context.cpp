// Initialization, error names, devices and contexts.

#include "driver.h"

namespace {

// One for each device, and none before cuInit succeeds.
auto& contexts = *new std::vector<Context>;

// The thread's context stack. An array has no destructor, so it outlives callers' thread-locals.
constexpr int STACK_DEPTH_MAX = 256;
thread_local Context* stack[STACK_DEPTH_MAX];
thread_local int stack_depth;

Result check_device(int device) {
    return device >= 0 && size_t(device) < contexts.size() ? SUCCESS : INVALID_DEVICE;
}

Result check_handle(Context* handle) {
    for (Context& context : contexts)
        if (&context == handle) return SUCCESS;
    return INVALID_CONTEXT;
}

Result describe(int result, const char** out, bool by_name) {
#define CASE(name, code, text) case code: return store(out, by_name ? "CUDA_ERROR_" #name : text);
    switch (result) {
        case SUCCESS: return store(out, by_name ? "CUDA_SUCCESS" : "no error");
        ERRORS(CASE)
    }
    store(out, nullptr);
    return INVALID_VALUE;
}

}  // namespace

Result check_initialized() { return contexts.empty() ? NOT_INITIALIZED : SUCCESS; }
Context* current_context() { return stack_depth > 0 ? stack[stack_depth - 1] : nullptr; }

Result check_context() {
    REQUIRE(current_context(), INVALID_CONTEXT);
    REQUIRE(current_context()->references > 0, CONTEXT_IS_DESTROYED);
    return current_context()->sticky_error;
}

EXPORT Result cuInit(unsigned flags) {
    Lock lock(driver_mutex);
    REQUIRE(flags == 0, INVALID_VALUE);
    if (contexts.empty())
        for (int i = 0; i < setting("STAND_IN_DEVICES", 1); i++) contexts.push_back({i});
    return contexts.empty() ? NO_DEVICE : SUCCESS;
}

EXPORT Result cuDriverGetVersion(int* out) { return store(out, 13000); }
EXPORT Result cuGetErrorName(int code, const char** out) { return describe(code, out, true); }
EXPORT Result cuGetErrorString(int code, const char** out) { return describe(code, out, false); }

EXPORT Result cuDeviceGetCount(int* out) {
    NEED_INIT();
    return store(out, contexts.size());
}

EXPORT Result cuDeviceGet(int* out, int ordinal) {
    NEED_INIT();
    TRY(check_device(ordinal));
    return store(out, ordinal);
}

EXPORT Result cuDeviceGetName(char* out, int bytes, int device) {
    NEED_INIT();
    TRY(check_device(device));
    REQUIRE(out && bytes > 0, INVALID_VALUE);
    snprintf(out, bytes, "Stand-in device");
    return SUCCESS;
}

EXPORT Result cuDeviceGetPCIBusId(char* out, int bytes, int device) {
    NEED_INIT();
    TRY(check_device(device));
    REQUIRE(out && bytes > 0, INVALID_VALUE);
    snprintf(out, bytes, "0000:%02X:00.0", device + 1);
    return SUCCESS;
}

EXPORT Result cuDeviceGetAttribute(int* out, int attribute, int device) {
    enum { MAX_THREADS_PER_BLOCK = 1, MULTIPROCESSOR_COUNT = 16, COMPUTE_CAPABILITY_MAJOR = 75 };
    NEED_INIT();
    TRY(check_device(device));
    switch (attribute) {
        case MAX_THREADS_PER_BLOCK: return store(out, THREADS_PER_BLOCK_MAX);
        // Callers size their grids by it, and a grid's threads run one after the other.
        case MULTIPROCESSOR_COUNT: return store(out, 4);
        case COMPUTE_CAPABILITY_MAJOR: return store(out, 9);
        default: return store(out, 0);
    }
}

EXPORT Result cuDevicePrimaryCtxRetain(Context** out, int device) {
    NEED_INIT();
    TRY(check_device(device));
    TRY(store(out, &contexts[device]));
    contexts[device].references++;
    return SUCCESS;
}

EXPORT Result cuDevicePrimaryCtxRelease_v2(int device) {
    NEED_INIT();
    TRY(check_device(device));
    Context* context = &contexts[device];
    // The wait lets other threads in, so it comes before the count is trusted.
    if (context->references == 1) wait_for_context(lock, context);
    REQUIRE(context->references > 0, INVALID_CONTEXT);
    if (--context->references > 0) return SUCCESS;
    destroy_streams_and_events(context);
    destroy_modules(context);
    destroy_allocations(context);
    context->sticky_error = SUCCESS;
    return SUCCESS;
}

EXPORT Result cuCtxGetCurrent(Context** out) {
    NEED_INIT();
    return store(out, current_context());
}

EXPORT Result cuCtxSetCurrent(Context* context) {
    NEED_INIT();
    if (context) TRY(check_handle(context));
    if (stack_depth > 0) stack_depth--;
    if (context) stack[stack_depth++] = context;
    return SUCCESS;
}

EXPORT Result cuCtxPushCurrent_v2(Context* context) {
    NEED_INIT();
    TRY(check_handle(context));
    REQUIRE(stack_depth < STACK_DEPTH_MAX, OUT_OF_MEMORY);
    stack[stack_depth++] = context;
    return SUCCESS;
}

EXPORT Result cuCtxPopCurrent_v2(Context** out) {
    NEED_INIT();
    REQUIRE(stack_depth > 0, INVALID_CONTEXT);
    if (out) *out = current_context();
    stack_depth--;
    return SUCCESS;
}

EXPORT Result cuCtxSynchronize() {
    NEED_CONTEXT();
    return wait_for_context(lock, current_context());
}
