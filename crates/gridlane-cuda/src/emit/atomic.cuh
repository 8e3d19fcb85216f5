namespace gl {

template <class T> GL_FN T atomic_load(const T* p) { return from_bits<T>(ptx::load_relaxed((const Bits<T>*)p)); }
template <class T> GL_FN void atomic_store(T* p, T a) { ptx::store_relaxed((Bits<T>*)p, (Bits<T>)bits(a)); }

// Writes `change(old)` and gives `old`. A narrow number is changed within the word that holds it.
template <class T, class Change> GL_FN T atomic_change(T* p, Change change) {
    const u32 before = (u64)p % sizeof(Word<T>), shift = before * 8;
    Word<T>* const word = (Word<T>*)((u8*)p - before);
    for (Word<T> seen = ptx::load_relaxed(word);;) {
        const T old = from_bits<T>(seen >> shift);
        const Word<T> wanted = seen ^ ((bits(old) ^ bits(change(old))) << shift);
        const Word<T> found = wanted == seen ? seen : atomicCAS(word, seen, wanted);
        if (found == seen) return old;
        seen = found;
    }
}

template <class T> GL_FN T atomic_swap(T* p, T a) {
    if constexpr (sizeof(T) < 4) return atomic_change(p, [=](T) { return a; });
    else return from_bits<T>(atomicExch((Word<T>*)p, bits(a)));
}

template <class T> GL_FN T atomic_compare_exchange(T* p, T expected, T a) {
    if constexpr (sizeof(T) < 4) return atomic_change(p, [=](T old) { return bits(old) == bits(expected) ? a : old; });
    else return from_bits<T>(atomicCAS((Word<T>*)p, bits(expected), bits(a)));
}

template <class Op, class T> GL_FN T atomic_update(T* p, T a) {
    if constexpr (sizeof(T) >= 4 && !is_float<T>) {
        Word<T>* const word = (Word<T>*)p;
        if constexpr (same<Op, Add>) return atomicAdd(word, bits(a));
        else if constexpr (same<Op, Sub>) return atomicAdd(word, bits(neg(a)));
        else if constexpr (same<Op, Min>) return atomicMin(p, a);
        else if constexpr (same<Op, Max>) return atomicMax(p, a);
        else if constexpr (same<Op, And>) return atomicAnd(word, bits(a));
        else if constexpr (same<Op, Or>) return atomicOr(word, bits(a));
        else return atomicXor(word, bits(a));
    } else {
        if constexpr (sizeof(T) >= 4 && (same<Op, Add> || same<Op, Sub>)) {
            // The `f32` instruction flushes subnormals, which cannot matter beside an operand this large.
            if (sizeof(T) == 8 || fabsf(a) >= 0x1p-100f) return atomicAdd(p, same<Op, Add> ? a : -a);
        }
        return atomic_change(p, [=](T old) { return Op::of(old, a); });
    }
}

}
