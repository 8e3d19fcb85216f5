// Reads are gathered as words, and bits are counted in place, since `popcnt` goes lane by lane.
#define READ 32

static inline int count_even_bits(int x) {
    x = (x + (x >> 2)) & 0x33333333;
    x = (x + (x >> 4)) & 0x0f0f0f0f;
    return (x * 0x01010101) >> 24;
}

static inline int step_back(const uniform int bwt[], const uniform int ranks[], uniform int primary, int base, int row) {
    int word = row >> 4;
    int same = ~(bwt[word] ^ (base * 0x55555555));
    int before = same & (same >> 1) & 0x55555555 & ((1 << ((row & 15) * 2)) - 1);
    int mark = base == 0 && row > primary ? 1 : 0;
    return ranks[4 * word + base] + count_even_bits(before) - mark;
}

task void fmindex_part(const uniform int bwt[], const uniform int ranks[], const uniform int reads[], uniform int ranges[], uniform int rows, uniform int primary, uniform int n) {
    foreach (read = taskIndex * 512 ... min((uniform int)taskIndex * 512 + 512, n)) {
        int low = 0, high = rows;
        for (int i = READ - 1; i >= 0 && low < high; i--) {
            int base = (reads[read * (READ / 4) + (i >> 2)] >> (8 * (i & 3))) & 255;
            low = step_back(bwt, ranks, primary, base, low);
            high = step_back(bwt, ranks, primary, base, high);
        }
        ranges[2 * read] = low;
        ranges[2 * read + 1] = high;
    }
}
export void fmindex(const uniform int bwt[], const uniform int ranks[], const uniform int reads[], uniform int ranges[], uniform int rows, uniform int primary, uniform int n) {
    launch[(n + 511) / 512] fmindex_part(bwt, ranks, reads, ranges, rows, primary, n);
}
