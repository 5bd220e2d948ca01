// Device memory, pinned memory, copies and IPC.
//
// A device address points into a reservation that faults when touched. The data lives elsewhere,
// in a mapping of a memfd that other processes can open. One memfd holds all of a process's
// allocations, so they do not use up its descriptors.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

namespace {

// Fills new memory, so that code which expects zeroes fails.
constexpr int PATTERN = 0xA5;
const size_t PAGE_BYTES = sysconf(_SC_PAGESIZE);

// Where an allocation's data is, in terms that another process can use.
struct Location {
    pid_t pid;
    int fd;
    off_t offset;
    size_t bytes;
};

union IpcHandle {
    Location location;
    char reserved[64];
};

enum class Kind { DEVICE, IMPORTED, PINNED };

struct Allocation {
    Kind kind;
    Context* context;
    Location location;
    uintptr_t address = 0;
    char* data = nullptr;
    // Opening an IPC handle again gives the same address, which then takes as many closes.
    int references = 1;
};

// Keyed by address.
auto& allocations = *new std::map<uintptr_t, Allocation>;

size_t whole_pages(size_t bytes) { return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES; }

// The spare page stops overruns and keeps one past the end from being the next allocation's start.
char* reserve(size_t bytes) {
    void* start = mmap(nullptr, bytes + PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? nullptr : static_cast<char*>(start);
}

void unreserve(void* start, size_t bytes) {
    if (start) munmap(start, bytes + PAGE_BYTES);
}

// Maps `location` from `fd`, which is this process's descriptor for the memfd.
Allocation* map(Kind kind, Location location, int fd) {
    char* data = reserve(location.bytes);
    char* address = kind == Kind::PINNED ? data : reserve(location.bytes);
    if (!data || !address || mmap(data, location.bytes, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_FIXED, fd, location.offset) == MAP_FAILED) {
        unreserve(data, location.bytes);
        if (address != data) unreserve(address, location.bytes);
        return nullptr;
    }
    Allocation allocation{kind, current_context(), location, uintptr_t(address), data};
    return &allocations.emplace(allocation.address, allocation).first->second;
}

void unmap(Allocation allocation) {
    auto [pid, fd, offset, bytes] = allocation.location;
    allocations.erase(allocation.address);
    unreserve(allocation.data, bytes);
    if (allocation.kind != Kind::PINNED)
        unreserve(reinterpret_cast<void*>(allocation.address), bytes);
    if (allocation.kind != Kind::IMPORTED)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, whole_pages(bytes));
}

Result allocate(uintptr_t* out, Kind kind, size_t bytes) {
    static const int fd = memfd_create("stand-in device", MFD_CLOEXEC);
    // Offsets are never reused, so the IPC handle of a freed allocation names a hole.
    static off_t end = 0;
    REQUIRE(out && bytes > 0, INVALID_VALUE);
    REQUIRE(bytes < size_t(1) << 40 && ftruncate(fd, end + whole_pages(bytes)) == 0, OUT_OF_MEMORY);
    Allocation* allocation = map(kind, {getpid(), fd, end, bytes}, fd);
    REQUIRE(allocation, OUT_OF_MEMORY);
    end += whole_pages(bytes);
    memset(allocation->data, PATTERN, bytes);
    return store(out, allocation->address);
}

Result release(Lock& lock, Kind kind, uintptr_t address) {
    auto found = allocations.find(address);
    REQUIRE(found != allocations.end() && found->second.kind == kind, INVALID_VALUE);
    TRY(wait_for_context(lock, found->second.context));
    TRY(wait_for_context(lock, current_context()));
    // Another thread may have freed it during the wait.
    found = allocations.find(address);
    REQUIRE(found != allocations.end(), INVALID_VALUE);
    if (--found->second.references == 0) unmap(found->second);
    return SUCCESS;
}

// Gives the allocation that holds all the bytes. With zero bytes, one past the end counts.
Allocation* find(uintptr_t address, size_t bytes) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    Allocation& allocation = std::prev(after)->second;
    size_t offset = address - allocation.address, size = allocation.location.bytes;
    return offset <= size && bytes <= size - offset ? &allocation : nullptr;
}

bool is_pinned(const void* host, size_t bytes) {
    Allocation* allocation = find(uintptr_t(host), bytes);
    return allocation && allocation->kind == Kind::PINNED;
}

bool is_pageable(const void* host) { return host && !find(uintptr_t(host), 1); }

Result enqueue_copy(void* stream, void* to, const void* from, size_t bytes) {
    REQUIRE(to && from, INVALID_VALUE);
    return enqueue(stream, [=] { return memmove(to, from, bytes), SUCCESS; });
}

Result copy_to_device(uintptr_t device, const void* host, size_t bytes, void* stream) {
    if (bytes == 0) return SUCCESS;
    char* to = translate(device, bytes);
    if (is_pinned(host, bytes)) return enqueue_copy(stream, to, host, bytes);
    REQUIRE(to && is_pageable(host), INVALID_VALUE);
    return enqueue(stream, [to, staged = std::string(static_cast<const char*>(host), bytes)] {
        return staged.copy(to, staged.size()), SUCCESS;
    });
}

Result copy_to_host(void* host, uintptr_t device, size_t bytes, void* stream) {
    if (bytes == 0) return SUCCESS;
    REQUIRE(is_pinned(host, bytes) || is_pageable(host), INVALID_VALUE);
    return enqueue_copy(stream, host, translate(device, bytes), bytes);
}

}  // namespace

char* translate(uintptr_t address, size_t bytes) {
    Allocation* allocation = find(address, bytes);
    return allocation ? allocation->data + (address - allocation->address) : nullptr;
}

void destroy_allocations(Context* context) {
    for (auto [address, allocation] : std::map(allocations))
        if (allocation.context == context) unmap(allocation);
}

EXPORT Result cuMemAlloc_v2(uintptr_t* out, size_t bytes) {
    NEED_CONTEXT();
    static const size_t capacity_bytes = size_t(setting("STAND_IN_MEMORY_MIB", 1024)) << 20;
    size_t free_bytes = capacity_bytes;
    for (auto& [address, allocation] : allocations)
        if (allocation.kind == Kind::DEVICE && allocation.context == current_context())
            free_bytes -= allocation.location.bytes;
    REQUIRE(bytes <= free_bytes, OUT_OF_MEMORY);
    return allocate(out, Kind::DEVICE, bytes);
}

EXPORT Result cuMemFree_v2(uintptr_t address) {
    NEED_CONTEXT();
    return address ? release(lock, Kind::DEVICE, address) : SUCCESS;
}

EXPORT Result cuMemHostAlloc(uintptr_t* out, size_t bytes, unsigned flags) {
    enum { PORTABLE = 1, DEVICEMAP = 2, WRITECOMBINED = 4 };
    NEED_CONTEXT();
    REQUIRE(!(flags & ~(PORTABLE | DEVICEMAP | WRITECOMBINED)), INVALID_VALUE);
    return allocate(out, Kind::PINNED, bytes);
}

EXPORT Result cuMemFreeHost(void* host) {
    NEED_CONTEXT();
    return host ? release(lock, Kind::PINNED, uintptr_t(host)) : SUCCESS;
}

EXPORT Result cuMemHostGetDevicePointer_v2(uintptr_t* out, void* host, unsigned flags) {
    NEED_CONTEXT();
    REQUIRE(flags == 0 && is_pinned(host, 1), INVALID_VALUE);
    return store(out, uintptr_t(host));
}

EXPORT Result cuMemsetD8Async(uintptr_t device, unsigned char value, size_t bytes, void* stream) {
    NEED_CONTEXT();
    if (bytes == 0) return SUCCESS;
    char* to = translate(device, bytes);
    REQUIRE(to, INVALID_VALUE);
    return enqueue(stream, [=] { return memset(to, value, bytes), SUCCESS; });
}

EXPORT Result cuMemcpyHtoDAsync_v2(uintptr_t to, const void* from, size_t bytes, void* stream) {
    NEED_CONTEXT();
    return copy_to_device(to, from, bytes, stream);
}

EXPORT Result cuMemcpyDtoHAsync_v2(void* to, uintptr_t from, size_t bytes, void* stream) {
    NEED_CONTEXT();
    TRY(copy_to_host(to, from, bytes, stream));
    return bytes > 0 && is_pageable(to) ? wait_for_stream(lock, stream) : SUCCESS;
}

EXPORT Result cuMemcpyDtoDAsync_v2(uintptr_t to, uintptr_t from, size_t bytes, void* stream) {
    NEED_CONTEXT();
    if (bytes == 0) return SUCCESS;
    return enqueue_copy(stream, translate(to, bytes), translate(from, bytes), bytes);
}

// As on hardware, a copy from pageable memory returns once it is staged, maybe before it arrives.
EXPORT Result cuMemcpyHtoD_v2(uintptr_t to, const void* from, size_t bytes) {
    NEED_CONTEXT();
    TRY(wait_for_stream(lock, nullptr));
    TRY(copy_to_device(to, from, bytes, nullptr));
    return is_pageable(from) ? SUCCESS : wait_for_stream(lock, nullptr);
}

EXPORT Result cuMemcpyDtoH_v2(void* to, uintptr_t from, size_t bytes) {
    NEED_CONTEXT();
    TRY(copy_to_host(to, from, bytes, nullptr));
    return wait_for_stream(lock, nullptr);
}

EXPORT Result cuPointerGetAttributes(unsigned count, int* attributes, void** out,
                                     uintptr_t address) {
    enum { CONTEXT = 1, MEMORY_TYPE, IS_MANAGED = 8, DEVICE_ORDINAL, RANGE_START = 11, RANGE_SIZE };
    enum { HOST = 1, DEVICE = 2 };
    NEED_INIT();
    REQUIRE(count > 0 && attributes && out, INVALID_VALUE);
    Allocation* known = find(address, 1);
    unsigned type = !known ? 0 : known->kind == Kind::PINNED ? HOST : DEVICE;
    for (unsigned i = 0; i < count; i++) {
        auto put = [&](auto value) { return store(static_cast<decltype(value)*>(out[i]), value); };
        switch (attributes[i]) {
            case CONTEXT: TRY(put(known ? known->context : nullptr)); break;
            case MEMORY_TYPE: TRY(put(type)); break;
            case IS_MANAGED: TRY(put(0u)); break;
            case DEVICE_ORDINAL: TRY(put(known ? known->context->device : 0)); break;
            case RANGE_START: TRY(put(known ? known->address : 0)); break;
            case RANGE_SIZE: TRY(put(known ? known->location.bytes : 0)); break;
            default: return INVALID_VALUE;
        }
    }
    return SUCCESS;
}

// As on hardware, the handle of an interior address opens as the start of its allocation.
EXPORT Result cuIpcGetMemHandle(void* out, uintptr_t address) {
    NEED_CONTEXT();
    Allocation* allocation = find(address, 1);
    REQUIRE(out && allocation && allocation->kind == Kind::DEVICE, INVALID_VALUE);
    memset(out, 0, sizeof(IpcHandle));
    memcpy(out, &allocation->location, sizeof(Location));
    return SUCCESS;
}

EXPORT Result cuIpcOpenMemHandle_v2(uintptr_t* out, IpcHandle handle, unsigned flags) {
    enum { LAZY_ENABLE_PEER_ACCESS = 1 };
    NEED_CONTEXT();
    Location location = handle.location;
    REQUIRE(out && flags <= LAZY_ENABLE_PEER_ACCESS && location.bytes > 0, INVALID_VALUE);
    REQUIRE(location.pid != getpid(), INVALID_CONTEXT);
    for (auto& [address, allocation] : allocations) {
        if (allocation.context != current_context()) continue;
        if (memcmp(&allocation.location, &location, sizeof location) != 0) continue;
        allocation.references++;
        return store(out, address);
    }
    auto path = "/proc/" + std::to_string(location.pid) + "/fd/" + std::to_string(location.fd);
    int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
    REQUIRE(fd >= 0, INVALID_HANDLE);
    bool live = lseek(fd, location.offset, SEEK_DATA) == location.offset;
    Allocation* allocation = live ? map(Kind::IMPORTED, location, fd) : nullptr;
    close(fd);
    REQUIRE(allocation, live ? OUT_OF_MEMORY : INVALID_HANDLE);
    return store(out, allocation->address);
}

EXPORT Result cuIpcCloseMemHandle(uintptr_t address) {
    NEED_CONTEXT();
    return release(lock, Kind::IMPORTED, address);
}
