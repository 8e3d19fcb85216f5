kernel void thomas(global const float *restrict lower, global const float *restrict diagonal, global const float *restrict upper,
                   global const float *restrict right, global float *restrict factors, global float *restrict x, int size, int systems) {
    int system = get_global_id(0);
    if (system >= systems) return;
    float factor = 0.f, value = 0.f;
    for (int row = 0; row < size; row++) {
        int at = row * systems + system;
        float scale = 1.f / (diagonal[at] - lower[at] * factor);
        factor = upper[at] * scale;
        value = (right[at] - lower[at] * value) * scale;
        factors[at] = factor;
        x[at] = value;
    }
    for (int row = size - 2; row >= 0; row--) {
        int at = row * systems + system;
        value = x[at] - factors[at] * value;
        x[at] = value;
    }
}
