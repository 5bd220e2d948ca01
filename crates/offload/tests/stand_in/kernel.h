// What the NVRTC shim, the driver and the kernels compiled for the host agree on.

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace stand_in {

// Starts each line of the source that the shim appends to the PTX. It is a PTX comment.
constexpr char SOURCE_PREFIX[] = "//source ";

struct Dim3 { unsigned x, y, z; };

struct HostKernel {
    struct Parameter { unsigned long bytes; bool is_pointer; };
    unsigned long parameter_count;
    const Parameter* parameters;
    // Runs every thread of the grid, one after the other. Returns false if one traps.
    bool (*run)(Dim3 grid, Dim3 block, void** arguments);
};

}  // namespace stand_in
