// Only the outer columns are clamped, so that the rest need no gathers.
#define RADIUS 2
#define SPACE (.5f / (2.5f * 2.5f))
#define RANGE (.5f / (30.f * 30.f))

static inline uint16 smooth(const uniform uint16 depth[], int x, uniform int y, uniform int width, uniform int height, uniform bool outer) {
    int centre = depth[y * width + x];
    float sum = 0.f, weights = 0.f;
    for (uniform int dy = -RADIUS; dy <= RADIUS; dy++) {
        uniform int row = clamp(y + dy, 0, height - 1) * width;
        for (uniform int dx = -RADIUS; dx <= RADIUS; dx++) {
            int other;
            if (outer) other = depth[row + clamp(x + dx, 0, width - 1)];
            else other = depth[row + x + dx];
            float gap = other - centre;
            float weight = exp(-((dx * dx + dy * dy) * SPACE + gap * gap * RANGE));
            if (other == 0) weight = 0.f;
            sum += weight * other;
            weights += weight;
        }
    }
    return centre == 0 ? 0 : (int)(sum / weights + .5f);
}

task void bilateral_row(const uniform uint16 depth[], uniform uint16 filtered[], uniform int width, uniform int height) {
    uniform int y = taskIndex;
    foreach (x = RADIUS ... width - RADIUS) filtered[y * width + x] = smooth(depth, x, y, width, height, false);
    foreach (i = 0 ... 2 * RADIUS) {
        int x = i < RADIUS ? i : width - 2 * RADIUS + i;
        filtered[y * width + x] = smooth(depth, x, y, width, height, true);
    }
}
export void bilateral(const uniform uint16 depth[], uniform uint16 filtered[], uniform int width, uniform int height) {
    launch[height] bilateral_row(depth, filtered, width, height);
}
