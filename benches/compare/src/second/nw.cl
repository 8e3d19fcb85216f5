kernel void nw(global const int *restrict similar, global int *restrict score, int cols, int penalty, int diagonal, int first) {
    local int tile[17 * 17], near[16 * 16];
    int t = get_local_id(0), bx = get_group_id(0) + first;
    int base = cols * 16 * (diagonal - bx) + 16 * bx;
    if (t == 0) tile[0] = score[base];
    for (int r = 0; r < 16; r++) near[r * 16 + t] = similar[base + cols * (r + 1) + t + 1];
    tile[(t + 1) * 17] = score[base + cols * (t + 1)];
    tile[t + 1] = score[base + t + 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int m = 0; m < 31; m++) {
        if (t <= m && m - t < 16) {
            int x = t + 1, y = m - t + 1;
            int matched = tile[(y - 1) * 17 + x - 1] + near[(y - 1) * 16 + x - 1];
            tile[y * 17 + x] = max(max(matched, tile[y * 17 + x - 1] - penalty), tile[(y - 1) * 17 + x] - penalty);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int r = 0; r < 16; r++) score[base + cols * (r + 1) + t + 1] = tile[(r + 1) * 17 + t + 1];
}
