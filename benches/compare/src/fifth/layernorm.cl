#define UNITS 128
#define EPSILON 1e-5f

kernel void layernorm(global const float *restrict x, global const float *restrict gain, global const float *restrict bias,
                      global float *restrict y, int width, int tokens) {
    local float sums[UNITS], squares[UNITS];
    int t = get_local_id(0), row = get_group_id(0) * width;
    float sum = 0.f, square = 0.f;
    for (int i = t; i < width; i += UNITS) {
        float value = x[row + i];
        sum += value;
        square += value * value;
    }
    sums[t] = sum;
    squares[t] = square;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = UNITS / 2; stride > 0; stride /= 2) {
        if (t < stride) {
            sums[t] += sums[t + stride];
            squares[t] += squares[t + stride];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    float mean = sums[0] / width;
    float scale = 1.f / sqrt(squares[0] / width - mean * mean + EPSILON);
    for (int i = t; i < width; i += UNITS) y[row + i] = (x[row + i] - mean) * scale * gain[i] + bias[i];
}
