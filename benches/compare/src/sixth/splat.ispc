// A gang reads each splat where it lies, with no batches.
#define TILE 16
#define FAINT (1.f / 255.f)
#define OPAQUE 1e-4f

struct Gaussian { float x, y; float conic[3]; float opacity; float colour[3]; };

static inline float alpha_at(const uniform Gaussian &gaussian, float x, float y) {
    float dx = gaussian.x - x, dy = gaussian.y - y;
    uniform float a = gaussian.conic[0], b = gaussian.conic[1], c = gaussian.conic[2];
    float power = -0.5f * (a * dx * dx + c * dy * dy) - b * dx * dy;
    return min(gaussian.opacity * exp(power), 0.99f);
}

task void splat_tile(const uniform Gaussian gaussians[], const uniform int ids[], const uniform int offsets[], uniform float image[], uniform int width, uniform int height) {
    uniform int across = (width + TILE - 1) / TILE, tile = taskIndex;
    uniform int left = tile % across * TILE, top = tile / across * TILE;
    uniform int start = offsets[tile], end = offsets[tile + 1];
    foreach_tiled (y = top ... min(top + TILE, height), x = left ... min(left + TILE, width)) {
        float colour[3] = {0.f, 0.f, 0.f}, clear = 1.f;
        for (uniform int k = start; k < end && any(clear >= OPAQUE); k++) {
            const uniform Gaussian &gaussian = gaussians[ids[k]];
            float alpha = alpha_at(gaussian, x, y);
            if (alpha >= FAINT && clear >= OPAQUE) {
                for (uniform int c = 0; c < 3; c++) colour[c] += gaussian.colour[c] * (alpha * clear);
                clear *= 1.f - alpha;
            }
        }
        for (uniform int c = 0; c < 3; c++) image[3 * (y * width + x) + c] = colour[c];
    }
}
export void splat(const uniform Gaussian gaussians[], const uniform int ids[], const uniform int offsets[], uniform float image[], uniform int width, uniform int height) {
    launch[((width + TILE - 1) / TILE) * ((height + TILE - 1) / TILE)] splat_tile(gaussians, ids, offsets, image, width, height);
}
