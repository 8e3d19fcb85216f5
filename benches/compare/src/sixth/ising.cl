static inline float random(uint site, uint seed) {
    uint state = site * 747796405u + seed;
    uint word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return (((word >> 22) ^ word) >> 8) / 16777216.f;
}

static inline char metropolis(char spin, char neighbours, float beta, float chance) {
    char cost = 2 * spin * neighbours;
    return cost <= 0 || chance < exp(-beta * cost) ? -spin : spin;
}

kernel void ising(global const char *restrict black, global const char *restrict white, global char *restrict next,
                  int width, int height, float beta, uint seed) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    int up = y == 0 ? height - 1 : y - 1;
    int down = y + 1 == height ? 0 : y + 1;
    int left = x == 0 ? width - 1 : x - 1;
    int right = x + 1 == width ? 0 : x + 1;
    int side = y % 2 == 1 ? right : left;
    int at = y * width + x;
    char neighbours = white[up * width + x] + white[down * width + x] + white[at] + white[y * width + side];
    next[at] = metropolis(black[at], neighbours, beta, random(at, seed));
}
