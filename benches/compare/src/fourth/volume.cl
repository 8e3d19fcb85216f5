constant float EYE[3] = {.4f, .3f, 3.f};
#define STEP .03f
#define MAX_STEPS 500
#define OPAQUE .95f

static inline float lerp(float a, float b, float t) { return a + (b - a) * t; }

static inline int locate(float along, int side, float *way) {
    float scaled = (along * .5f + .5f) * (side - 1);
    int voxel = clamp((int)scaled, 0, side - 2);
    *way = scaled - voxel;
    return voxel;
}

static inline float density(global const uchar *voxels, int side, float px, float py, float pz) {
    float fx, fy, fz;
    int x = locate(px, side, &fx), y = locate(py, side, &fy), z = locate(pz, side, &fz);
#define LINE(y, z) lerp(voxels[((z) * side + (y)) * side + x], voxels[((z) * side + (y)) * side + x + 1], fx)
    float front = lerp(LINE(y, z), LINE(y + 1, z), fy);
    float back = lerp(LINE(y, z + 1), LINE(y + 1, z + 1), fy);
    return lerp(front, back, fz);
}

static inline uchar4 march(global const uchar *voxels, global const float4 *transfer, int side, float u, float v) {
    float scale = 1.f / sqrt(u * u + v * v + 4.f);
    float ray[3] = {u * scale, v * scale, -2.f * scale};
    float near = 0.f, far = FLT_MAX;
    for (int axis = 0; axis < 3; axis++) {
        float a = (-1.f - EYE[axis]) / ray[axis], b = (1.f - EYE[axis]) / ray[axis];
        near = fmax(near, fmin(a, b));
        far = fmin(far, fmax(a, b));
    }
    float4 sum = 0.f;
    float t = near;
    for (int i = 0; i < MAX_STEPS; i++) {
        if (t > far) break;
        float sample = density(voxels, side, EYE[0] + ray[0] * t, EYE[1] + ray[1] * t, EYE[2] + ray[2] * t);
        sum += transfer[(int)sample] * (1.f - sum.w);
        if (sum.w > OPAQUE) break;
        t += STEP;
    }
    return convert_uchar4(sum * 255.f);
}

static inline float on_screen(uint pixel, uint pixels) { return (pixel + .5f) / pixels * 2.f - 1.f; }

kernel void volume(global const uchar *restrict voxels, global const float4 *restrict transfer, global uchar4 *restrict image,
                   int side, uint width, uint height) {
    uint x = get_global_id(0), y = get_global_id(1);
    if (x < width && y < height) image[y * width + x] = march(voxels, transfer, side, on_screen(x, width), on_screen(y, height));
}
