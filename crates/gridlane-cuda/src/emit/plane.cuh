// `active` always names the lanes that the kernel's control flow brings here together. It is worked
// out by votes, never by asking the hardware, which does not promise to bring lanes back together.
namespace gl {

constexpr u32 ALL = 0xffffffff;

// The lanes of this unit's plane that exist.
GL_FN u32 present(u32 unit, u32 units) { return unit / 32 < units / 32 ? ALL : (1u << units % 32) - 1; }

// `source` must be active.
template <class T> GL_FN T take(u32 active, T a, u32 source) { return from_bits<T>(__shfl_sync(active, bits(a), source)); }

template <class T> GL_FN T shuffle(u32 active, u32 lane, T a, u64 source) {
    return take(active, a, source < 32 && (active >> source & 1) ? source : lane);
}

template <class Op, class T> GL_FN T reduce(u32 active, u32 lane, T a, T identity) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4 && !is_float<T>) {
        if constexpr (same<Op, Add>) return __reduce_add_sync(active, bits(a));
        if constexpr (same<Op, Min>) return __reduce_min_sync(active, a);
        if constexpr (same<Op, Max>) return __reduce_max_sync(active, a);
    }
#endif
    // Before each round, lanes that are equal modulo `2 * half` hold the same number, so any active
    // one of them can speak for those that are not.
#pragma unroll
    for (u32 half = 16, every = 1; half > 0; every |= every << half, half /= 2) {
        T other;
        if (active == ALL) {
            other = from_bits<T>(__shfl_xor_sync(ALL, bits(a), half));
        } else {
            const u32 partners = active & every << (lane ^ half) % (2 * half);
            other = take(active, a, partners ? __ffs(partners) - 1 : lane);
            if (!partners) other = identity;
        }
        // Only the least or greatest of two zeros depends on which comes first.
        const bool swapped = is_float<T> && (same<Op, Min> || same<Op, Max>) && (lane & half);
        a = Op::of(swapped ? other : a, swapped ? a : other);
    }
    return a;
}

template <class Op, int Span, class T> __device__ __noinline__ T window_apart(u32 active, u32 lane, T a, T identity, i32 last);

// Combines the `Span` lanes up to `last`, in the order of a scan in which all lanes take part.
template <class Op, int Span, class T> GL_FN T window(u32 active, u32 lane, T a, T identity, i32 last) {
    if constexpr (Span == 1) {
        const bool there = last >= 0 && (active >> last & 1);
        const T other = take(active, a, there ? last : lane);
        return there ? other : identity;
    } else if constexpr (Span == 8) {
        // All 32 shuffles in one function would be slow to compile.
        const T earlier = window_apart<Op, 4>(active, lane, a, identity, last - 4);
        return Op::of(earlier, window_apart<Op, 4>(active, lane, a, identity, last));
    } else {
        const T earlier = window<Op, Span / 2>(active, lane, a, identity, last - Span / 2);
        return Op::of(earlier, window<Op, Span / 2>(active, lane, a, identity, last));
    }
}

template <class Op, int Span, class T> __device__ __noinline__ T window_apart(u32 active, u32 lane, T a, T identity, i32 last) {
    return window<Op, Span>(active, lane, a, identity, last);
}

template <class Op, bool Inclusive, class T> GL_FN T scan(u32 active, u32 lane, T a, T identity) {
    if (active & (active + 1)) return window_apart<Op, 32>(active, lane, a, identity, (i32)lane - !Inclusive);
#pragma unroll
    for (u32 gap = 1; gap < 32; gap *= 2) {
        const T earlier = from_bits<T>(__shfl_up_sync(active, bits(a), gap));
        if (lane >= gap) a = Op::of(earlier, a);
    }
    if constexpr (!Inclusive) {
        const T earlier = from_bits<T>(__shfl_up_sync(active, bits(a), 1));
        a = lane > 0 ? earlier : identity;
    }
    return a;
}

}
