#define BLOCK 16
#define RATE .34f
#define ACROSS .1f
#define DOWN .12f
#define UPWARD .005f
#define AMBIENT 80.f

static inline float advance(float own, float north, float south, float west, float east, float power) {
    float flow = (south + north - 2.f * own) * DOWN + (east + west - 2.f * own) * ACROSS;
    return own + RATE * (power + flow + (AMBIENT - own) * UPWARD);
}

static inline bool between(int x, int low, int high) { return x >= low && x <= high; }

// Only ISPC needs the spare grid.
kernel void hotspot(global const float *restrict power, global const float *restrict before, global float *restrict after,
                    global float *restrict spare, int columns, int rows, int steps) {
    local float heat[BLOCK][BLOCK], source[BLOCK][BLOCK], next[BLOCK][BLOCK];
    int tx = get_local_id(0), ty = get_local_id(1);
    int inner = BLOCK - 2 * steps;
    int left = inner * (int)get_group_id(0) - steps, top = inner * (int)get_group_id(1) - steps;
    int x = left + tx, y = top + ty;
    bool inside = between(x, 0, columns - 1) && between(y, 0, rows - 1);
    if (inside) {
        heat[ty][tx] = before[y * columns + x];
        source[ty][tx] = power[y * columns + x];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int north = max(ty - 1, -top), south = min(ty + 1, rows - 1 - top);
    int west = max(tx - 1, -left), east = min(tx + 1, columns - 1 - left);
    bool computed = false;
    for (int i = 0; i < steps; i++) {
        computed = inside && between(tx, i + 1, BLOCK - i - 2) && between(ty, i + 1, BLOCK - i - 2);
        if (computed) next[ty][tx] = advance(heat[ty][tx], heat[north][tx], heat[south][tx], heat[ty][west], heat[ty][east], source[ty][tx]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i == steps - 1) break;
        if (computed) heat[ty][tx] = next[ty][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (computed) after[y * columns + x] = next[ty][tx];
}
