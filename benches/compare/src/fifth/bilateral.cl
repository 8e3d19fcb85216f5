#define RADIUS 2
#define SPACE (.5f / (2.5f * 2.5f))
#define RANGE (.5f / (30.f * 30.f))

static inline ushort smooth(global const ushort *depth, int x, int y, int width, int height) {
    ushort centre = depth[y * width + x];
    if (centre == 0) return 0;
    float sum = 0.f, weights = 0.f;
    for (int dy = -RADIUS; dy <= RADIUS; dy++) {
        for (int dx = -RADIUS; dx <= RADIUS; dx++) {
            int column = clamp(x + dx, 0, width - 1), row = clamp(y + dy, 0, height - 1);
            ushort other = depth[row * width + column];
            if (other != 0) {
                float gap = (float)other - (float)centre;
                float weight = exp(-((dx * dx + dy * dy) * SPACE + gap * gap * RANGE));
                sum += weight * other;
                weights += weight;
            }
        }
    }
    return (ushort)(sum / weights + .5f);
}

kernel void bilateral(global const ushort *restrict depth, global ushort *restrict filtered, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < width && y < height) filtered[y * width + x] = smooth(depth, x, y, width, height);
}
