typedef struct { float scale; uchar nibbles[16]; } Block;

kernel void q4dot(global const Block *restrict weights, global const float *restrict x, global float *restrict y, uint cols) {
    local float partial[32];
    uint line = get_group_id(0), t = get_local_id(0);
    float sum = 0.f;
    for (uint i = 0; i < cols; i += 64) {
        uint col = i + 2 * t;
        global const Block *block = &weights[(line * cols + col) / 32];
        uint at = col % 32 / 2, start = col - col % 32;
        int byte = block->nibbles[at];
        sum += ((byte & 15) - 8) * block->scale * x[start + at];
        sum += ((byte >> 4) - 8) * block->scale * x[start + at + 16];
    }
    partial[t] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint step = 16; step > 0; step /= 2) {
        if (t < step) partial[t] += partial[t + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) y[line] = partial[0];
}
