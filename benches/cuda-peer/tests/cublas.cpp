// Stands in for cuBLAS, on the stand-in's memory, which is the host's. Matrices lie by columns.

static float get(const void* matrix, int type, long at) {
    if (type == 0) return ((const float*)matrix)[at];
    const unsigned bits = ((const unsigned short*)matrix)[at];
    return __builtin_bit_cast(float, (bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112f;
}

static void set(void* matrix, int type, long at, float exact) {
    const unsigned bits = __builtin_bit_cast(unsigned, exact * 0x1p-112f);
    if (type == 0) ((float*)matrix)[at] = exact;
    else ((unsigned short*)matrix)[at] = (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
}

extern "C" int cublasCreate_v2(void** handle) { return *handle = handle, 0; }

extern "C" int cublasGemmEx(void*, int turns_a, int turns_b, int m, int n, int k, const float* alpha, const void* a, int a_type, int lda,
    const void* b, int b_type, int ldb, const float* beta, void* c, int c_type, int ldc, int compute, int algorithm) {
    if (turns_a || turns_b || *beta != 0 || compute != 68 || algorithm != -1) return 15;
    for (long at = 0; at < (long)m * n; at++) {
        float sum = 0;
        for (long step = 0; step < k; step++) sum += get(a, a_type, at % m + step * lda) * get(b, b_type, step + at / m * ldb);
        set(c, c_type, at % m + at / m * ldc, *alpha * sum);
    }
    return 0;
}
