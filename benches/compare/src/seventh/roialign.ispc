// A task has one region, so that the numbers of samples are uniform.
struct Region { unsigned int image; float left, top, right, bottom; };

static inline float bilinear(const uniform float map[], uniform int width, uniform int height, float x, float y) {
    if (x < -1.f || x > width || y < -1.f || y > height) return 0.f;
    x = max(x, 0.f);
    y = max(y, 0.f);
    int x0 = min((int)x, width - 1), y0 = min((int)y, height - 1);
    int x1 = min(x0 + 1, width - 1), y1 = min(y0 + 1, height - 1);
    float u = x - x0, v = y - y0;
    float upper = (1.f - u) * map[y0 * width + x0] + u * map[y0 * width + x1];
    float lower = (1.f - u) * map[y1 * width + x0] + u * map[y1 * width + x1];
    return (1.f - v) * upper + v * lower;
}

task void roialign_region(const uniform float features[], const uniform Region regions[], uniform float out[],
                          uniform int channels, uniform int width, uniform int height, uniform int bins, uniform float scale) {
    uniform int at = taskIndex;
    uniform Region region = regions[at];
    uniform float left = region.left * scale - 0.5f, top = region.top * scale - 0.5f;
    uniform float bin_width = (region.right - region.left) * scale / bins;
    uniform float bin_height = (region.bottom - region.top) * scale / bins;
    uniform int across = (uniform int)ceil(bin_width), down = (uniform int)ceil(bin_height);
    foreach (bin = 0 ... bins * bins) {
        int column = bin % bins, row = bin / bins;
        for (uniform int channel = 0; channel < channels; channel++) {
            const uniform float *uniform map = features + ((uniform int)region.image * channels + channel) * width * height;
            float sum = 0.f;
            for (uniform int j = 0; j < down; j++) {
                float y = top + (row + (j + 0.5f) / down) * bin_height;
                for (uniform int k = 0; k < across; k++) {
                    float x = left + (column + (k + 0.5f) / across) * bin_width;
                    sum += bilinear(map, width, height, x, y);
                }
            }
            out[(at * channels + channel) * bins * bins + bin] = sum / max(across * down, 1);
        }
    }
}
export void roialign(const uniform float features[], const uniform Region regions[], uniform float out[],
                     uniform int channels, uniform int width, uniform int height, uniform int bins, uniform float scale, uniform int n) {
    launch[n] roialign_region(features, regions, out, channels, width, height, bins, scale);
}
