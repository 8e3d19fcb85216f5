typedef struct { uint image; float left, top, right, bottom; } Region;

static inline float bilinear(global const float *map, int width, int height, float x, float y) {
    if (x < -1.f || x > width || y < -1.f || y > height) return 0.f;
    x = fmax(x, 0.f), y = fmax(y, 0.f);
    int x0 = min((int)x, width - 1), y0 = min((int)y, height - 1);
    int x1 = min(x0 + 1, width - 1), y1 = min(y0 + 1, height - 1);
    float u = x - x0, v = y - y0;
    float upper = (1.f - u) * map[y0 * width + x0] + u * map[y0 * width + x1];
    float lower = (1.f - u) * map[y1 * width + x0] + u * map[y1 * width + x1];
    return (1.f - v) * upper + v * lower;
}

kernel void roialign(global const float *restrict features, global const Region *restrict regions, global float *restrict out,
                     int channels, int width, int height, int bins, float scale, int n) {
    int i = get_global_id(0);
    if (i >= n * channels * bins * bins) return;
    int column = i % bins, row = i / bins % bins;
    int channel = i / bins / bins % channels;
    Region region = regions[i / bins / bins / channels];
    global const float *map = features + ((int)region.image * channels + channel) * width * height;
    float left = region.left * scale - 0.5f, top = region.top * scale - 0.5f;
    float bin_width = (region.right - region.left) * scale / bins;
    float bin_height = (region.bottom - region.top) * scale / bins;
    int across = ceil(bin_width), down = ceil(bin_height);
    float sum = 0.f;
    for (int j = 0; j < down; j++) {
        float y = top + (row + (j + 0.5f) / down) * bin_height;
        for (int k = 0; k < across; k++) {
            float x = left + (column + (k + 0.5f) / across) * bin_width;
            sum += bilinear(map, width, height, x, y);
        }
    }
    out[i] = sum / max(across * down, 1);
}
