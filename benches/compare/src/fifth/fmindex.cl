#define READ 32

static inline uint step_back(global const uint *bwt, global const uint *ranks, uint primary, uint base, uint row) {
    uint word = row / 16;
    uint same = ~(bwt[word] ^ (base * 0x55555555u));
    uint before = same & (same >> 1) & 0x55555555u & ((1u << (row % 16 * 2)) - 1);
    uint mark = base == 0 && row > primary;
    return ranks[4 * word + base] + popcount(before) - mark;
}

kernel void fmindex(global const uint *restrict bwt, global const uint *restrict ranks, global const uchar *restrict reads,
                    global uint *restrict ranges, uint rows, uint primary, int n) {
    int read = get_global_id(0);
    if (read >= n) return;
    uint low = 0, high = rows;
    for (int i = READ - 1; i >= 0; i--) {
        uint base = reads[read * READ + i];
        low = step_back(bwt, ranks, primary, base, low);
        high = step_back(bwt, ranks, primary, base, high);
        if (low >= high) break;
    }
    ranges[2 * read] = low;
    ranges[2 * read + 1] = high;
}
