#define TINY 1e-30f

static inline uint count_below(global const float *diagonal, global const float *squares, float x, int n) {
    uint count = 0;
    float pivot = 1.f;
    for (int i = 0; i < n; i++) {
        pivot = diagonal[i] - x - squares[i] / pivot;
        if (fabs(pivot) < TINY) pivot = -TINY;
        if (pivot < 0.f) count++;
    }
    return count;
}

static inline float eigenvalue(global const float *diagonal, global const float *squares, uint rank, float bound, float precision, int n) {
    float low = -bound, high = bound;
    while (high - low > precision) {
        float middle = 0.5f * (low + high);
        if (count_below(diagonal, squares, middle, n) > rank) high = middle;
        else low = middle;
    }
    return 0.5f * (low + high);
}

kernel void sturm(global const float *restrict diagonal, global const float *restrict squares, global float *restrict out, float bound, float precision, int n) {
    int rank = get_global_id(0);
    if (rank < n) out[rank] = eigenvalue(diagonal, squares, rank, bound, precision, n);
}
