// A gang takes a tile of pixels, whose rays are of like length.
static const uniform float EYE[3] = {.4f, .3f, 3.f};
#define STEP .03f
#define MAX_STEPS 500
#define OPAQUE .95f

static inline float lerp(float a, float b, float t) { return a + (b - a) * t; }

static inline int locate(float along, uniform int side, float &way) {
    float scaled = (along * .5f + .5f) * (side - 1);
    int voxel = clamp((int)scaled, 0, side - 2);
    way = scaled - voxel;
    return voxel;
}

static inline float density(const uniform uint8 voxels[], uniform int side, float px, float py, float pz) {
    float fx, fy, fz;
    int x = locate(px, side, fx), y = locate(py, side, fy), z = locate(pz, side, fz);
#define LINE(y, z) lerp((int)voxels[((z) * side + (y)) * side + x], (int)voxels[((z) * side + (y)) * side + x + 1], fx)
    float front = lerp(LINE(y, z), LINE(y + 1, z), fy);
    float back = lerp(LINE(y, z + 1), LINE(y + 1, z + 1), fy);
    return lerp(front, back, fz);
}

static inline int march(const uniform uint8 voxels[], const uniform float transfer[], uniform int side, float u, float v) {
    float scale = 1.f / sqrt(u * u + v * v + 4.f);
    float ray[3] = {u * scale, v * scale, -2.f * scale};
    float near = 0.f, far = 1e30f;
    for (uniform int axis = 0; axis < 3; axis++) {
        float a = (-1.f - EYE[axis]) / ray[axis], b = (1.f - EYE[axis]) / ray[axis];
        near = max(near, min(a, b));
        far = min(far, max(a, b));
    }
    float sum[4] = {0.f, 0.f, 0.f, 0.f}, t = near;
    for (int i = 0; i < MAX_STEPS && t <= far; i++) {
        int level = (int)density(voxels, side, EYE[0] + ray[0] * t, EYE[1] + ray[1] * t, EYE[2] + ray[2] * t);
        float clear = 1.f - sum[3];
        for (uniform int k = 0; k < 4; k++) sum[k] += transfer[4 * level + k] * clear;
        if (sum[3] > OPAQUE) break;
        t += STEP;
    }
    int pixel = 0;
    for (uniform int k = 0; k < 4; k++) pixel |= (int)(sum[k] * 255.f) << (8 * k);
    return pixel;
}

static inline float on_screen(int pixel, uniform int pixels) { return (pixel + .5f) / pixels * 2.f - 1.f; }

task void volume_band(const uniform uint8 voxels[], const uniform float transfer[], uniform int image[], uniform int side, uniform int width, uniform int height) {
    foreach_tiled (y = taskIndex * 4 ... min((uniform int)taskIndex * 4 + 4, height), x = 0 ... width) {
        image[y * width + x] = march(voxels, transfer, side, on_screen(x, width), on_screen(y, height));
    }
}
export void volume(const uniform uint8 voxels[], const uniform float transfer[], uniform int image[], uniform int side, uniform int width, uniform int height) {
    launch[(height + 3) / 4] volume_band(voxels, transfer, image, side, width, height);
}
