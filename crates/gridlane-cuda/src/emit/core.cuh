typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

#define GL_FN __device__ __forceinline__

// What only PTX can say.
#ifdef __CUDACC__
namespace ptx {
[[noreturn]] GL_FN void exit() { asm volatile("exit;"); __builtin_unreachable(); }
GL_FN f32 widen_f16(u16 a) { f32 r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(a)); return r; }
GL_FN u16 round_f16(f32 a) { u16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(a)); return r; }
GL_FN u16 add_f16(u16 a, u16 b) { u16 r; asm("add.rn.f16 %0, %1, %2;" : "=h"(r) : "h"(a), "h"(b)); return r; }
GL_FN u16 mul_f16(u16 a, u16 b) { u16 r; asm("mul.rn.f16 %0, %1, %2;" : "=h"(r) : "h"(a), "h"(b)); return r; }
#if __CUDA_ARCH__ >= 800
GL_FN u16 round_bf16(f32 a) { u16 r; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(r) : "f"(a)); return r; }
#endif
// These saturate. A NaN gives zero only from `f32` to 32 bits.
GL_FN void truncate(f32 a, i32& r) { asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(r) : "f"(a)); }
GL_FN void truncate(f32 a, u32& r) { asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(r) : "f"(a)); }
GL_FN void truncate(f32 a, i64& r) { asm("cvt.rzi.s64.f32 %0, %1;" : "=l"(r) : "f"(a)); }
GL_FN void truncate(f32 a, u64& r) { asm("cvt.rzi.u64.f32 %0, %1;" : "=l"(r) : "f"(a)); }
GL_FN void truncate(f64 a, i32& r) { asm("cvt.rzi.s32.f64 %0, %1;" : "=r"(r) : "d"(a)); }
GL_FN void truncate(f64 a, u32& r) { asm("cvt.rzi.u32.f64 %0, %1;" : "=r"(r) : "d"(a)); }
GL_FN void truncate(f64 a, i64& r) { asm("cvt.rzi.s64.f64 %0, %1;" : "=l"(r) : "d"(a)); }
GL_FN void truncate(f64 a, u64& r) { asm("cvt.rzi.u64.f64 %0, %1;" : "=l"(r) : "d"(a)); }
GL_FN i32 dot(u32 a, u32 b, i32 c) { asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b)); return c; }
GL_FN i32 dot(u32 a, i32 b, i32 c) { asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b)); return c; }
GL_FN i32 dot(i32 a, u32 b, i32 c) { asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b)); return c; }
GL_FN i32 dot(i32 a, i32 b, i32 c) { asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b)); return c; }
// Hides a value from the optimiser.
GL_FN u32 opaque(u32 a) { asm("" : "+r"(a)); return a; }
GL_FN u64 opaque(u64 a) { asm("" : "+l"(a)); return a; }
// A relaxed atomic load or store, which is what PTX makes of a volatile one.
template <class T> GL_FN T load_relaxed(const T* p) { return *(const volatile T*)p; }
template <class T> GL_FN void store_relaxed(T* p, T a) { *(volatile T*)p = a; }
GL_FN u8* shared() { extern __shared__ __align__(16) u8 gl_shared[]; return gl_shared; }
}
#endif

namespace gl {

// `Bits` is as wide as the type; `Word` is unsigned and wide enough that C++ does not promote it.
template <int Bytes> struct Sized;
template <> struct Sized<1> { typedef u8 Bits; typedef u32 Word; typedef i32 Signed; };
template <> struct Sized<2> { typedef u16 Bits; typedef u32 Word; typedef i32 Signed; };
template <> struct Sized<4> { typedef u32 Bits; typedef u32 Word; typedef i32 Signed; };
template <> struct Sized<8> { typedef u64 Bits; typedef u64 Word; typedef i64 Signed; };
template <class T> using Bits = typename Sized<sizeof(T)>::Bits;
template <class T> using Word = typename Sized<sizeof(T)>::Word;
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_float = same<T, f16> || same<T, bf16> || same<T, f32> || same<T, f64>;
template <class T> constexpr bool is_signed = same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;
template <class T> constexpr u32 width = sizeof(T) * 8;

template <class T> GL_FN Word<T> bits(T a) { Bits<T> r; memcpy(&r, &a, sizeof r); return r; }
template <class T> GL_FN T from_bits(u64 a) {
    const Bits<T> b = same<T, bool> ? a & 1 : a;
    T r;
    memcpy(&r, &b, sizeof r);
    return r;
}

GL_FN f32 widen(f16 a) { return ptx::widen_f16(a.bits); }
GL_FN f32 widen(bf16 a) { return from_bits<f32>((u32)a.bits << 16); }
template <class T> GL_FN T widen(T a) { return a; }
GL_FN f16 to_f16(f32 a) { return {ptx::round_f16(a)}; }
GL_FN bf16 to_bf16(f32 a) {
#if __CUDA_ARCH__ >= 800
    return {ptx::round_bf16(a)};
#else
    return {(u16)(a != a ? 0x7fff : (bits(a) + 0x7fff + (bits(a) >> 16 & 1)) >> 16)};
#endif
}

// Integers wrap. These floats are never fused, and the 16-bit ones round as if through `f32`.
template <class T> GL_FN T add(T a, T b) { return (T)((Word<T>)a + (Word<T>)b); }
template <class T> GL_FN T sub(T a, T b) { return (T)((Word<T>)a - (Word<T>)b); }
template <class T> GL_FN T mul(T a, T b) { return (T)((Word<T>)a * (Word<T>)b); }
GL_FN f32 add(f32 a, f32 b) { return __fadd_rn(a, b); }
GL_FN f32 sub(f32 a, f32 b) { return __fsub_rn(a, b); }
GL_FN f32 mul(f32 a, f32 b) { return __fmul_rn(a, b); }
GL_FN f64 add(f64 a, f64 b) { return __dadd_rn(a, b); }
GL_FN f64 sub(f64 a, f64 b) { return __dsub_rn(a, b); }
GL_FN f64 mul(f64 a, f64 b) { return __dmul_rn(a, b); }
GL_FN f16 add(f16 a, f16 b) { return {ptx::add_f16(a.bits, b.bits)}; }
GL_FN f16 sub(f16 a, f16 b) { return {ptx::add_f16(a.bits, b.bits ^ 0x8000)}; }
GL_FN f16 mul(f16 a, f16 b) { return {ptx::mul_f16(a.bits, b.bits)}; }
GL_FN bf16 add(bf16 a, bf16 b) { return to_bf16(add(widen(a), widen(b))); }
GL_FN bf16 sub(bf16 a, bf16 b) { return to_bf16(sub(widen(a), widen(b))); }
GL_FN bf16 mul(bf16 a, bf16 b) { return to_bf16(mul(widen(a), widen(b))); }
template <class T> GL_FN T min(T a, T b) { return widen(b) < widen(a) || widen(a) != widen(a) ? b : a; }
template <class T> GL_FN T max(T a, T b) { return widen(b) > widen(a) || widen(a) != widen(a) ? b : a; }

template <class T> GL_FN T neg(T a) { return sub<T>(0, a); }
template <class T> GL_FN T abs(T a) { return a < 0 ? neg(a) : a; }
template <class T> GL_FN T div(T a, T b) { return b == 0 ? a : is_signed<T> && b == (T)-1 ? neg(a) : (T)(a / b); }
template <class T> GL_FN T rem(T a, T b) { return b == 0 || (is_signed<T> && b == (T)-1) ? 0 : (T)(a % b); }
template <class T> GL_FN T shl(T a, T b) { return (T)((Word<T>)a << (b & (width<T> - 1))); }
template <class T> GL_FN T shr(T a, T b) { return (T)(a >> (b & (width<T> - 1))); }
template <class T> GL_FN T count_ones(T a) { return sizeof(T) == 8 ? __popcll(bits(a)) : __popc(bits(a)); }
template <class T> GL_FN T leading_zeros(T a) { return sizeof(T) == 8 ? __clzll(bits(a)) : __clz(bits(a)) + width<T> - 32; }
template <class T> GL_FN T reverse_bits(T a) {
    if constexpr (sizeof(T) == 8) return __brevll(bits(a));
    else return __brev(bits(a)) >> (32 - width<T>);
}
template <class T> GL_FN T trailing_zeros(T a) { return leading_zeros(reverse_bits(a)); }

// The hardware's own negation and absolute value may change a NaN's payload.
template <class T> GL_FN T flip_sign(T a) { return from_bits<T>(ptx::opaque(bits(a)) ^ ((Word<T>)1 << (width<T> - 1))); }
template <class T> GL_FN T clear_sign(T a) { return from_bits<T>(ptx::opaque(bits(a)) & ~((Word<T>)1 << (width<T> - 1))); }

// Rust's `as`, from a float to an integer.
template <class T, class F> GL_FN T saturate(F a) {
    if constexpr (sizeof(T) < 4) {
        const i32 most = is_signed<T> ? (1 << (width<T> - 1)) - 1 : (1 << width<T>) - 1;
        return (T)min<i32>(max<i32>(saturate<i32>(a), is_signed<T> ? -most - 1 : 0), most);
    } else {
        T r;
        ptx::truncate(a, r);
        return (sizeof(T) == 8 || sizeof(F) == 8) && a != a ? 0 : r;
    }
}

// Neighbours that move in one instruction.
template <class T, int N> struct __align__(sizeof(T) * N) Pack { T at[N]; };

// For a buffer that is written, and accessed as more than one type.
template <class T> GL_FN T load_any(const void* p) {
    T r;
    memcpy(&r, __builtin_assume_aligned(p, sizeof(T)), sizeof r);
    return r;
}
template <class T> GL_FN void store_any(void* p, T a) { memcpy(__builtin_assume_aligned(p, sizeof(T)), &a, sizeof a); }

struct Launch {
    u32 first[3];  // The first cube of this part of a grid that is too tall for one launch.
    u32 cubes[3];
    u64 serial;    // Different for each launch on a stream.
    u64* state;    // The serial of the last launch that faulted, and the words of `log` taken.
    u64* fault;    // The site plus one, two details, the unit and its cube in two words, and any values.
    u64* log;      // In host memory: whether lines were dropped, and then the lines.
};

// A unit that faults exits. From compute capability 7.0, barriers and warp intrinsics wait only for
// threads that have not exited, so it holds nobody up.
template <class... T> [[noreturn]] GL_FN void fault(const Launch& launch, u32 site, u64 a, u64 b, T... values) {
    if (atomicExch(launch.state, launch.serial) != launch.serial) {
        const u32 unit = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        const u64 x = launch.first[0] + blockIdx.x, y = launch.first[1] + blockIdx.y, z = launch.first[2] + blockIdx.z;
        u64* word = launch.fault;
        *word++ = site + 1;
        *word++ = a;
        *word++ = b;
        *word++ = x << 32 | unit;
        *word++ = z << 32 | y;
        ((*word++ = bits(values)), ...);
    }
    ptx::exit();
}

// Ends a loop that may be waiting for something that a unit which has faulted was to do.
GL_FN void watch(const Launch& launch, u32& rounds) {
    if (++rounds % 1024 == 0 && ptx::load_relaxed(launch.state) == launch.serial) ptx::exit();
}

template <u64 LogWords, class... T> GL_FN void print(const Launch& launch, u32 format, T... args) {
    const u64 line[] = {(u64)sizeof...(T) << 32 | (format + 1), (u64)bits(args)...};
    const u64 words = 1 + sizeof...(T), at = 1 + atomicAdd(launch.state + 1, words);
    if (at + words > LogWords) launch.log[0] = 1;
    else for (u64 word = 0; word < words; word++) launch.log[at + word] = line[word];
}

// For plane operations and atomics.
struct Add { template <class T> static GL_FN T of(T a, T b) { return add(a, b); } };
struct Sub { template <class T> static GL_FN T of(T a, T b) { return sub(a, b); } };
struct Mul { template <class T> static GL_FN T of(T a, T b) { return mul(a, b); } };
struct Min { template <class T> static GL_FN T of(T a, T b) { return min(a, b); } };
struct Max { template <class T> static GL_FN T of(T a, T b) { return max(a, b); } };
struct And { template <class T> static GL_FN T of(T a, T b) { return a & b; } };
struct Or { template <class T> static GL_FN T of(T a, T b) { return a | b; } };
struct Xor { template <class T> static GL_FN T of(T a, T b) { return a ^ b; } };

}
