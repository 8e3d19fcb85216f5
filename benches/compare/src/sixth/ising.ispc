// The one spin of a row whose neighbour wraps round is done apart, so that nothing is gathered.
static inline float random(uint site, uniform uint seed) {
    uint state = site * 747796405u + seed;
    uint word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return (int)(((word >> 22) ^ word) >> 8) * (1.f / 16777216.f);
}

static inline int metropolis(int spin, int neighbours, uniform float beta, float chance) {
    int cost = 2 * spin * neighbours;
    return cost <= 0 || chance < exp(-beta * cost) ? -spin : spin;
}

static inline void update(const uniform int8 black[], const uniform int8 white[], uniform int8 next[], uniform int start, uniform int end,
                          uniform int up, uniform int down, uniform int side, uniform float beta, uniform uint seed) {
    foreach (at = start ... end) {
        int neighbours = white[at + up] + white[at + down] + white[at] + white[at + side];
        next[at] = (int8)metropolis(black[at], neighbours, beta, random(at, seed));
    }
}

task void ising_row(const uniform int8 black[], const uniform int8 white[], uniform int8 next[], uniform int width, uniform int height, uniform float beta, uniform uint seed) {
    uniform int y = taskIndex;
    uniform int first = y * width;
    uniform int last = first + width - 1;
    uniform int up = (y == 0 ? height - 1 : -1) * width, down = (y + 1 == height ? 1 - height : 1) * width;
    if (y % 2 == 1) {
        update(black, white, next, first, last, up, down, 1, beta, seed);
        update(black, white, next, last, last + 1, up, down, 1 - width, beta, seed);
    } else {
        update(black, white, next, first, first + 1, up, down, width - 1, beta, seed);
        update(black, white, next, first + 1, last + 1, up, down, -1, beta, seed);
    }
}
export void ising(const uniform int8 black[], const uniform int8 white[], uniform int8 next[], uniform int width, uniform int height, uniform float beta, uniform uint seed) {
    launch[height] ising_row(black, white, next, width, height, beta, seed);
}
