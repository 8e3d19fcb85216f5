// Fragments, in the layout of `mma`. A factor is made of blocks of 8 lines by 16 bytes, and the sums of blocks
// of 8 by 8. Lane `l` has a quarter of line `l / 4` of each block. A line is a row, or a column of the right factor.
#ifdef __CUDACC__
namespace ptx {
#define GL_MMA(name, shape, types, Sum, s) GL_FN void name(Sum (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) { \
    asm volatile("mma.sync.aligned." shape ".row.col." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : s(c[0]), s(c[1]), s(c[2]), s(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); }
#if __CUDA_ARCH__ >= 800
GL_MMA(mma_m16n8k16_f16, "m16n8k16", "f32.f16.f16.f32", f32, "+f")
GL_MMA(mma_m16n8k16_bf16, "m16n8k16", "f32.bf16.bf16.f32", f32, "+f")
GL_MMA(mma_m16n8k8_tf32, "m16n8k8", "f32.tf32.tf32.f32", f32, "+f")
GL_MMA(mma_m16n8k32_i8, "m16n8k32", "s32.s8.s8.s32", i32, "+r")
#endif
#if __CUDA_ARCH__ >= 750
GL_FN void mma_m16n8k8_f16(f32 (&c)[4], u32 a0, u32 a1, u32 b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a0), "r"(a1), "r"(b));
}
GL_FN void mma_m8n8k16_i8(i32& c0, i32& c1, u32 a, u32 b) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(c0), "+r"(c1) : "r"(a), "r"(b));
}
#define GL_LOAD(name, mode) GL_FN void name(u32 (&r)[4], const void* row) { \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" mode ".shared.b16 {%0, %1, %2, %3}, [%4];" \
        : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"((u32)__cvta_generic_to_shared(row)) : "memory"); }
GL_LOAD(load_matrices, "")
GL_LOAD(load_matrices_transposed, ".trans")
#endif
}
#endif

namespace gl {

template <bool Whole, class T> struct CellOf { typedef T Type; };
template <class T> struct CellOf<false, T> { typedef u32 Type; };

// One lane's `Count` elements.
template <class T, u32 Count> struct Fragment {
    static constexpr u32 each = 4 / sizeof(T), mask = ~0u >> (32 - width<T>);
    typename CellOf<each == 1, T>::Type at[Count / each];

    GL_FN T get(u32 nth) const { return from_bits<T>(bits(at[nth / each]) >> nth % each * width<T>); }
    GL_FN void set(u32 nth, T a) {
        if constexpr (each == 1) at[nth] = a;
        else at[nth / each] = (at[nth / each] & ~(mask << nth % each * width<T>)) | bits(a) << nth % each * width<T>;
    }
    GL_FN void fill(T a) {
#pragma unroll
        for (u32 nth = 0; nth < Count; nth++) set(nth, a);
    }
};

// Matrix instructions are undefined in a warp of which a thread has exited, as one that faults does.
GL_FN void leave_together() { if (__ballot_sync(0xffffffff, true) != 0xffffffff) ptx::exit(); }

// Loads a factor of so many lines. In memory the elements of a line are side by side, unless it is `Turned`.
template <u32 Lines, bool IsLeft, bool Turned, class T, u32 Count>
GL_FN void load(Fragment<T, Count>& f, const T* first, u32 stride, u32 lane) {
    constexpr u32 each = 4 / sizeof(T), down = Lines / 8, along = Count / each / down;
#pragma unroll
    for (u32 line = 0; line < down; line += 2) {
#pragma unroll
        for (u32 step = 0; step < along; step += 2) {
            // Four blocks, in the order that `mma` wants its registers. Beyond an edge, one is loaded twice.
            const auto line_of = [=](u32 nth) { return line + (line + 1 < down ? IsLeft ? nth % 2 : nth / 2 : 0); };
            const auto step_of = [=](u32 nth) { return step + (step + 1 < along ? IsLeft ? nth / 2 : nth % 2 : 0); };
            const auto row_of = [=](u32 nth, u32 row) {
                return first + (Turned ? (step_of(nth) * 8 + row) * stride + line_of(nth) * 8 : (line_of(nth) * 8 + row) * stride + step_of(nth) * 4 * each);
            };
            u32 words[4];
#if __CUDA_ARCH__ >= 750
            if constexpr (Turned) ptx::load_matrices_transposed(words, row_of(lane / 8, lane % 8));
            else ptx::load_matrices(words, row_of(lane / 8, lane % 8));
#else
#pragma unroll
            for (u32 nth = 0; nth < 4; nth++) {
                if constexpr (Turned) words[nth] = bits(row_of(nth, lane % 4 * 2)[lane / 4]) | bits(row_of(nth, lane % 4 * 2 + 1)[lane / 4]) << 16;
                else words[nth] = load_any<u32>(row_of(nth, lane / 4) + lane % 4 * each);
            }
#endif
#pragma unroll
            for (u32 nth = 0; nth < 4; nth++) memcpy(&f.at[line_of(nth) * along + step_of(nth)], &words[nth], 4);
        }
    }
}

// To the nearest, ties away from zero. Tensor cores ignore the low bits, which must not hold all of a NaN.
GL_FN u32 to_tf32(u32 a) { return (a & 0x7fffffff) > 0x7f800000 ? 0x7fffe000 : (a + 0x1000) & ~0x1fffu; }

template <class T, class S> GL_FN S add_products(S sum, u32 a, u32 b) {
    if constexpr (same<T, i8>) {
        return ptx::dot((i32)a, (i32)b, sum);
    } else {
#pragma unroll
        for (u32 low = 0; low < 32; low += width<T>) sum = add(sum, mul(widen(from_bits<T>(a >> low)), widen(from_bits<T>(b >> low))));
        return sum;
    }
}

// Two blocks of sums, one above the other, gain the product of two by two blocks and two more.
template <class T, bool Tf32, class S> GL_FN void multiply_blocks(S (&c)[4], const u32 (&a)[4], const u32 (&b)[2], u32 lane) {
#if __CUDA_ARCH__ >= 800
    if constexpr (same<T, f16>) ptx::mma_m16n8k16_f16(c, a, b);
    else if constexpr (same<T, bf16>) ptx::mma_m16n8k16_bf16(c, a, b);
    else if constexpr (same<T, i8>) ptx::mma_m16n8k32_i8(c, a, b);
    else if constexpr (Tf32) ptx::mma_m16n8k8_tf32(c, a, b);
    else
#elif __CUDA_ARCH__ >= 750
    if constexpr (same<T, f16>) {
        ptx::mma_m16n8k8_f16(c, a[0], a[1], b[0]);
        ptx::mma_m16n8k8_f16(c, a[2], a[3], b[1]);
    } else if constexpr (same<T, i8>) {
#pragma unroll
        for (u32 nth = 0; nth < 4; nth++) ptx::mma_m8n8k16_i8(c[nth % 2 * 2], c[nth % 2 * 2 + 1], a[nth], b[nth / 2]);
    } else
#endif
#pragma unroll 1
    for (u32 step = 0; step < 8; step++) {
        const auto from = [=](u32 early, u32 late, u32 line) { return __shfl_sync(0xffffffff, step < 4 ? early : late, line * 4 + step % 4); };
        const u32 rows[] = {from(a[0], a[2], lane / 4), from(a[1], a[3], lane / 4)};
        const u32 columns[] = {from(b[0], b[1], lane % 4 * 2), from(b[0], b[1], lane % 4 * 2 + 1)};
#pragma unroll
        for (u32 nth = 0; nth < 4; nth++) c[nth] = add_products<T>(c[nth], rows[nth / 2], columns[nth % 2]);
    }
}

// A lane's part of one block of a factor. Beyond an edge, it is zeros.
template <u32 Lines, bool Tf32, class T, u32 Count> GL_FN u32 block(const Fragment<T, Count>& f, u32 line, u32 step) {
    constexpr u32 along = Count * sizeof(T) / 4 / Lines;
    const u32 word = line < Lines && step < along ? bits(f.at[line * along + step]) : 0;
    return Tf32 ? to_tf32(word) : word;
}

template <u32 M, u32 N, bool Tf32, class S, class T, u32 OfSums, u32 OfLeft, u32 OfRight>
GL_FN void multiply_add(Fragment<S, OfSums>& sums, const Fragment<T, OfLeft>& left, const Fragment<T, OfRight>& right, u32 lane) {
    constexpr u32 down = M / 8, across = N / 8, along = OfLeft * sizeof(T) / 4 / down;
#pragma unroll
    for (u32 step = 0; step < along; step += 2) {
#pragma unroll
        for (u32 row = 0; row < down; row += 2) {
            const u32 a[] = {block<down, Tf32>(left, row, step), block<down, Tf32>(left, row + 1, step),
                             block<down, Tf32>(left, row, step + 1), block<down, Tf32>(left, row + 1, step + 1)};
#pragma unroll
            for (u32 column = 0; column < across; column++) {
                const u32 b[] = {block<across, Tf32>(right, column, step), block<across, Tf32>(right, column, step + 1)};
                const u32 upper = (row * across + column) * 2, lower = row + 1 < down ? upper + across * 2 : upper;
                S c[] = {sums.at[upper], sums.at[upper + 1], sums.at[lower], sums.at[lower + 1]};
                multiply_blocks<T, Tf32>(c, a, b, lane);
                sums.at[lower] = c[2], sums.at[lower + 1] = c[3], sums.at[upper] = c[0], sums.at[upper + 1] = c[1];
            }
        }
    }
}

}
