// Goes between kernel.h and a kernel's source so that g++ can compile it for the host. Standard
// headers would be most of the compile time, so it includes none. g++ knows `__restrict__`.

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

using size_t = unsigned long;
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) ulonglong2 { unsigned long long x, y; };

// The workers of several streams can run the same kernel at once.
static thread_local stand_in::Dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace stand_in {

struct Trap {};

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T*> = true;
template <size_t... I> struct Indices {};

template <class T, class Update> T update_atomically(T* address, Update update) {
    T old, next;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do next = update(old);
    while (!__atomic_compare_exchange(address, &old, &next, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    return old;
}

// Steps to the next index, x fastest. Returns false when it wraps around to zero.
inline bool advance(Dim3& index, Dim3 size) {
    if (++index.x < size.x) return true;
    index.x = 0;
    if (++index.y < size.y) return true;
    index.y = 0;
    if (++index.z < size.z) return true;
    index.z = 0;
    return false;
}

template <auto function> struct Describe;
template <class... P, void (*function)(P...)> struct Describe<function> {
    template <size_t... I> static void call(void** arguments, Indices<I...>) {
        function(*static_cast<P*>(arguments[I])...);
    }

    static bool run(Dim3 grid, Dim3 block, void** arguments) try {
        gridDim = grid;
        blockDim = block;
        blockIdx = threadIdx = {};
        do call(arguments, Indices<__integer_pack(sizeof...(P))...>{});
        while (advance(threadIdx, block) || advance(blockIdx, grid));
        return true;
    } catch (Trap) {
        return false;
    }

    // The spare element keeps the array from being empty.
    static constexpr HostKernel::Parameter parameters[] = {{sizeof(P), is_pointer<P>}..., {}};
    static constexpr HostKernel kernel = {sizeof...(P), parameters, run};
};

}  // namespace stand_in

template <class T, class U> T atomicAdd(T* address, U value) {
    return stand_in::update_atomically(address, [=](T old) { return old + T(value); });
}
template <class T, class U> T atomicMax(T* address, U value) {
    T other = value;
    return stand_in::update_atomically(address, [=](T old) { return other > old ? other : old; });
}
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline double fabs(double x) { return __builtin_fabs(x); }
inline float fabs(float x) { return __builtin_fabsf(x); }
[[noreturn]] inline void __trap() { throw stand_in::Trap{}; }
