#define UNITS 256
#define FAINT (1.f / 255.f)
#define OPAQUE 1e-4f

typedef struct { float x, y, conic[3], opacity, colour[3]; } Gaussian;

static inline float alpha_at(const Gaussian *gaussian, float x, float y) {
    float dx = gaussian->x - x, dy = gaussian->y - y;
    float a = gaussian->conic[0], b = gaussian->conic[1], c = gaussian->conic[2];
    float power = -0.5f * (a * dx * dx + c * dy * dy) - b * dx * dy;
    return fmin(gaussian->opacity * exp(power), 0.99f);
}

kernel void splat(global const Gaussian *restrict gaussians, global const uint *restrict ids, global const uint *restrict offsets,
                  global float *restrict image, int width, int height) {
    local Gaussian batch[UNITS];
    int x = get_global_id(0), y = get_global_id(1), t = get_local_id(1) * get_local_size(0) + get_local_id(0);
    int tile = get_group_id(1) * get_num_groups(0) + get_group_id(0);
    int start = offsets[tile], end = offsets[tile + 1];
    bool inside = x < width && y < height;
    bool done = !inside;
    float colour[3] = {0.f, 0.f, 0.f}, clear = 1.f;
    for (int first = start; first < end; first += UNITS) {
        int count = min(end - first, UNITS);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t < count) batch[t] = gaussians[ids[first + t]];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; !done && k < count; k++) {
            Gaussian gaussian = batch[k];
            float alpha = alpha_at(&gaussian, x, y);
            if (alpha >= FAINT) {
                for (int c = 0; c < 3; c++) colour[c] += gaussian.colour[c] * (alpha * clear);
                clear *= 1.f - alpha;
                done = clear < OPAQUE;
            }
        }
    }
    if (inside) {
        for (int c = 0; c < 3; c++) image[3 * (y * width + x) + c] = colour[c];
    }
}
