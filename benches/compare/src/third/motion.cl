#define BLOCK 16
#define WINDOW 32

kernel void motion(global const uchar *restrict current, global const uchar *restrict reference,
                   global uint *restrict best, int width, int height) {
    local uchar block[BLOCK * BLOCK], window[WINDOW * WINDOW];
    local uint costs[BLOCK * BLOCK];
    int tx = get_local_id(0), ty = get_local_id(1), t = ty * BLOCK + tx;
    int left = get_group_id(0) * BLOCK, top = get_group_id(1) * BLOCK;
    block[t] = current[(top + ty) * width + left + tx];
    for (int y = ty; y < WINDOW; y += BLOCK) {
        for (int x = tx; x < WINDOW; x += BLOCK) window[y * WINDOW + x] = reference[(top + y) * (width + BLOCK) + left + x];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sum = 0;
    for (int y = 0; y < BLOCK; y++) {
        for (int x = 0; x < BLOCK; x++) sum += abs_diff(block[y * BLOCK + x], window[(ty + y) * WINDOW + tx + x]);
    }
    costs[t] = sum << 8 | t;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = BLOCK * BLOCK / 2; step > 0; step /= 2) {
        if (t < step) costs[t] = min(costs[t], costs[t + step]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) best[get_group_id(1) * get_num_groups(0) + get_group_id(0)] = costs[0];
}
