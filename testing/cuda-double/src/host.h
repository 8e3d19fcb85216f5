// What CUDA builds in, for a host compiler. It includes nothing, so that compiling is quick.
// Where CUDA's documented result differs from the host's, this gives CUDA's.

namespace host {
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

enum Why : u32 { Yield, Exit, Trap, Barrier, Ballot, Shuffle, Matrix, StartCopy, CommitCopies, WaitForCopies };
enum Instruction : u32 { Load, LoadTransposed, F16M16K8, F16M16K16, Bf16M16K16, Tf32M16K8, I8M8K16, I8M16K32 };
struct Operands { Instruction instruction; u32 a[4], b[2], c[4]; const void* row; };
struct Copy { void* to; const void* from; u64 bytes; };
struct Dim { u32 x, y, z; };
struct Thread { Dim thread, block, block_dim, grid_dim; u8* shared; };
struct Hooks {
    const Thread* (*thread)();
    u64 (*pause)(Why, u32 mask, u64 value, u32 source);
    float (*widen_f16)(u16);
    u16 (*round_f16)(float);
    u16 (*round_bf16)(float);
};
}

#define GRIDLANE_EXPORT __attribute__((visibility("default")))
extern "C" { GRIDLANE_EXPORT host::Hooks gridlane_hooks; }

#define __global__
#define __device__
#define __shared__ static __thread
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __align__(bytes) alignas(bytes)
#define threadIdx (gridlane_hooks.thread()->thread)
#define blockIdx (gridlane_hooks.thread()->block)
#define blockDim (gridlane_hooks.thread()->block_dim)
#define gridDim (gridlane_hooks.thread()->grid_dim)
#define __syncthreads() gridlane_hooks.pause(host::Barrier, __LINE__, 0, 0)
#define __trap() gridlane_hooks.pause(host::Trap, 0, 0, 0)
#define __builtin_assume(holds) ((holds) ? (void)0 : __builtin_trap())
#define __builtin_assume_aligned(p, bytes) ((host::u64)(p) % (bytes) ? __builtin_trap() : (void)0, (p))
#define memcpy __builtin_memcpy

#define GRIDLANE_MATH1(name) extern "C" double name(double); extern "C" float name##f(float);
#define GRIDLANE_MATH2(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
GRIDLANE_MATH1(exp) GRIDLANE_MATH1(exp2) GRIDLANE_MATH1(expm1) GRIDLANE_MATH1(log) GRIDLANE_MATH1(log1p)
GRIDLANE_MATH1(log2) GRIDLANE_MATH1(log10) GRIDLANE_MATH1(cbrt) GRIDLANE_MATH1(sin) GRIDLANE_MATH1(cos)
GRIDLANE_MATH1(tan) GRIDLANE_MATH1(asin) GRIDLANE_MATH1(acos) GRIDLANE_MATH1(atan) GRIDLANE_MATH1(sinh)
GRIDLANE_MATH1(cosh) GRIDLANE_MATH1(tanh) GRIDLANE_MATH1(asinh) GRIDLANE_MATH1(acosh) GRIDLANE_MATH1(atanh)
GRIDLANE_MATH1(erf) GRIDLANE_MATH1(sqrt) GRIDLANE_MATH1(floor) GRIDLANE_MATH1(ceil) GRIDLANE_MATH1(trunc)
GRIDLANE_MATH1(round) GRIDLANE_MATH1(rint) GRIDLANE_MATH1(fabs)
GRIDLANE_MATH2(pow) GRIDLANE_MATH2(atan2) GRIDLANE_MATH2(hypot) GRIDLANE_MATH2(fmod)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);

namespace host {
// Unlike the C library's, these treat signalling NaNs as any other, and put -0 below +0.
template <class T> T least(T a, T b) { return a != a || b < a || (a == b && __builtin_signbit(b)) ? b : a; }
template <class T> T greatest(T a, T b) { return a != a || b > a || (a == b && __builtin_signbit(a)) ? b : a; }
}
#define fmin host::least<double>
#define fminf host::least<float>
#define fmax host::greatest<double>
#define fmaxf host::greatest<float>

#define __fadd_rn(a, b) ((a) + (b))
#define __fsub_rn(a, b) ((a) - (b))
#define __fmul_rn(a, b) ((a) * (b))
#define __dadd_rn(a, b) ((a) + (b))
#define __dsub_rn(a, b) ((a) - (b))
#define __dmul_rn(a, b) ((a) * (b))
inline float __uint_as_float(host::u32 a) { return __builtin_bit_cast(float, a); }
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
inline int __clz(host::u32 a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(host::u64 a) { return a ? __builtin_clzll(a) : 64; }
inline host::u64 __brevll(host::u64 a) {
    host::u64 r = 0;
    for (int bit = 0; bit < 64; bit++) r |= (a >> bit & 1) << (63 - bit);
    return r;
}
inline host::u32 __brev(host::u32 a) { return __brevll(a) >> 32; }

namespace host {
inline u32 lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T, class Combine> T reduce(u32 mask, T a, Combine combine) {
    T all = a;
    const u32 here = gridlane_hooks.pause(Ballot, mask, 1, 0);
    for (u32 source = 0; source < 32; source++) {
        const T other = gridlane_hooks.pause(Shuffle, mask, a, source);
        if ((here >> source & 1) && source != lane()) all = combine(all, other);
    }
    return all;
}

// Other threads get a turn before each atomic access.
template <class T, class Change> T atomic(T* p, Change change) {
    gridlane_hooks.pause(Yield, 0, 0, 0);
    T old = *p, wanted;
    do wanted = change(old);
    while (!__atomic_compare_exchange(p, &old, &wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
}

inline float flushed(float a) { return __builtin_fabsf(a) < 0x1p-126f ? __builtin_copysignf(0, a) : a; }
}

inline host::u32 __ballot_sync(host::u32 mask, bool vote) { return gridlane_hooks.pause(host::Ballot, mask, vote, 0); }
template <class T> T __shfl_sync(host::u32 mask, T a, host::u32 source) {
    host::u64 word = 0;
    memcpy(&word, &a, sizeof a);
    word = gridlane_hooks.pause(host::Shuffle, mask, word, source);
    memcpy(&a, &word, sizeof a);
    return a;
}
template <class T> T __shfl_xor_sync(host::u32 mask, T a, host::u32 flip) { return __shfl_sync(mask, a, host::lane() ^ flip); }
template <class T> T __shfl_up_sync(host::u32 mask, T a, host::u32 gap) {
    return __shfl_sync(mask, a, host::lane() < gap ? host::lane() : host::lane() - gap);
}
template <class T> T __reduce_add_sync(host::u32 mask, T a) { return host::reduce(mask, a, [](T a, T b) { return a + b; }); }
template <class T> T __reduce_min_sync(host::u32 mask, T a) { return host::reduce(mask, a, [](T a, T b) { return a < b ? a : b; }); }
template <class T> T __reduce_max_sync(host::u32 mask, T a) { return host::reduce(mask, a, [](T a, T b) { return a > b ? a : b; }); }

#define GRIDLANE_ATOMIC(name, result) \
    template <class T, class U> T name(T* p, U a) { return host::atomic(p, [=](T old) -> T { return result; }); }
GRIDLANE_ATOMIC(atomicAdd, old + a)
GRIDLANE_ATOMIC(atomicExch, a)
GRIDLANE_ATOMIC(atomicMin, a < old ? a : old)
GRIDLANE_ATOMIC(atomicMax, a > old ? a : old)
GRIDLANE_ATOMIC(atomicAnd, old & a)
GRIDLANE_ATOMIC(atomicOr, old | a)
GRIDLANE_ATOMIC(atomicXor, old ^ a)
inline float atomicAdd(float* p, float a) {
    return host::atomic(p, [=](float old) { return host::flushed(host::flushed(old) + host::flushed(a)); });
}
template <class T> T atomicCAS(T* p, T expected, T a) { return host::atomic(p, [=](T old) { return old == expected ? a : old; }); }

// What Gridlane's own prelude writes in PTX.
namespace ptx {
using host::u16;
[[noreturn]] inline void exit() { for (;;) gridlane_hooks.pause(host::Exit, 0, 0, 0); }
inline float widen_f16(u16 a) { return gridlane_hooks.widen_f16(a); }
inline u16 round_f16(float a) { return gridlane_hooks.round_f16(a); }
inline u16 round_bf16(float a) { return gridlane_hooks.round_bf16(a); }
inline u16 add_f16(u16 a, u16 b) { return round_f16(widen_f16(a) + widen_f16(b)); }
inline u16 mul_f16(u16 a, u16 b) { return round_f16(widen_f16(a) * widen_f16(b)); }
template <class F, class T> void truncate(F a, T& r) {
    const T top = (T)(1ull << (sizeof(T) * 8 - 1)), least = (T)-1 < 0 ? top : 0, most = ~least;
    if (a != a) r = sizeof(F) == 8 || sizeof(T) == 8 ? top : 0;
    else r = (long double)a <= least ? least : (long double)a >= most ? most : (T)a;
}
template <class A, class B> int dot(A a, B b, host::u32 sum) {
    for (int up = 0; up < 32; up += 8) sum += (int)((A)((host::u32)a << up) >> 24) * (int)((B)((host::u32)b << up) >> 24);
    return sum;
}
template <class T> T opaque(T a) { return a; }
template <class T> T load_relaxed(const T* p) { gridlane_hooks.pause(host::Yield, 0, 0, 0); return __atomic_load_n(p, __ATOMIC_RELAXED); }
template <class T> void store_relaxed(T* p, T a) { __atomic_store_n(p, a, __ATOMIC_RELAXED); }
inline host::u8* shared() { return gridlane_hooks.thread()->shared; }

template <class S> void matrix(host::Operands operands, S (&c)[4]) {
    memcpy(operands.c, c, sizeof c);
    gridlane_hooks.pause(host::Matrix, 0, (host::u64)&operands, 0);
    memcpy(c, operands.c, sizeof c);
}
#if __CUDA_ARCH__ >= 750
inline void load_matrices(host::u32 (&r)[4], const void* row) { matrix({host::Load, {}, {}, {}, row}, r); }
inline void load_matrices_transposed(host::u32 (&r)[4], const void* row) { matrix({host::LoadTransposed, {}, {}, {}, row}, r); }
inline void mma_m16n8k8_f16(float (&c)[4], host::u32 a0, host::u32 a1, host::u32 b) { matrix({host::F16M16K8, {a0, a1}, {b}}, c); }
inline void mma_m8n8k16_i8(int& c0, int& c1, host::u32 a, host::u32 b) {
    int c[4] = {c0, c1};
    matrix({host::I8M8K16, {a}, {b}}, c);
    c0 = c[0], c1 = c[1];
}
#endif
#if __CUDA_ARCH__ >= 800
#define GRIDLANE_MMA(name, instruction, Sum) inline void name(Sum (&c)[4], const host::u32 (&a)[4], const host::u32 (&b)[2]) { \
    matrix({host::instruction, {a[0], a[1], a[2], a[3]}, {b[0], b[1]}}, c); }
GRIDLANE_MMA(mma_m16n8k16_f16, F16M16K16, float)
GRIDLANE_MMA(mma_m16n8k16_bf16, Bf16M16K16, float)
GRIDLANE_MMA(mma_m16n8k8_tf32, Tf32M16K8, float)
GRIDLANE_MMA(mma_m16n8k32_i8, I8M16K32, int)
template <host::u32 Bytes> void start_copy(void* to, const void* from) {
    const host::Copy copy = {to, from, Bytes};
    gridlane_hooks.pause(host::StartCopy, 0, (host::u64)&copy, 0);
}
inline void commit_copies() { gridlane_hooks.pause(host::CommitCopies, 0, 0, 0); }
template <host::u32 Newest> void wait_for_copies() { gridlane_hooks.pause(host::WaitForCopies, 0, Newest, 0); }
#endif
}

namespace host {
template <int... At> struct Places {};
template <class... A, int... At> void run(void (*kernel)(A...), void** values, Places<At...>) { kernel(*(A*)values[At]...); }
template <class... A> void run(void (*kernel)(A...), void** values) { run(kernel, values, Places<__integer_pack((int)sizeof...(A))...>{}); }
template <class... A> void sizes(void (*)(A...), unsigned long* to) { ((*to++ = sizeof(A)), ...); }
}

#define GRIDLANE_ENTRY(name) \
    extern "C" GRIDLANE_EXPORT void gridlane_run_##name(void** values) { host::run(name, values); } \
    extern "C" GRIDLANE_EXPORT void gridlane_sizes_##name(unsigned long* to) { host::sizes(name, to); }
