kernel void embedding(global const float *restrict table, global const uint *restrict ids, global const uint *restrict offsets,
                      global float *restrict pooled, int width, int bags) {
    int feature = get_global_id(0), bag = get_global_id(1);
    if (feature >= width || bag >= bags) return;
    float sum = 0.f;
    for (uint k = offsets[bag]; k < offsets[bag + 1]; k++) sum += table[(size_t)ids[k] * width + feature];
    pooled[bag * width + feature] = sum;
}
