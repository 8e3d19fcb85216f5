#define RANKS 64
#define TINY 1e-30f

static inline int count_below(const uniform float diagonal[], const uniform float squares[], float x, uniform int n) {
    int count = 0;
    float pivot = 1.f;
    for (uniform int i = 0; i < n; i++) {
        pivot = diagonal[i] - x - squares[i] / pivot;
        if (abs(pivot) < TINY) pivot = -TINY;
        if (pivot < 0.f) count++;
    }
    return count;
}

task void sturm_part(const uniform float diagonal[], const uniform float squares[], uniform float out[], uniform float bound, uniform float precision, uniform int n) {
    uniform int first = taskIndex * RANKS;
    foreach (rank = first ... min(first + RANKS, n)) {
        float low = -bound, high = bound;
        while (high - low > precision) {
            float middle = 0.5f * (low + high);
            if (count_below(diagonal, squares, middle, n) > rank) high = middle;
            else low = middle;
        }
        out[rank] = 0.5f * (low + high);
    }
}
export void sturm(const uniform float diagonal[], const uniform float squares[], uniform float out[], uniform float bound, uniform float precision, uniform int n) {
    launch[(n + RANKS - 1) / RANKS] sturm_part(diagonal, squares, out, bound, precision, n);
}
