// A pixel is one 32-bit word, as an ISPC programmer would load it.
static inline float channel(int pixel, uniform int k) { return (float)((pixel >> (8 * k)) & 255); }

task void warp_row(const uniform int src[], uniform int dst[], uniform int w, uniform int h, uniform float c, uniform float s) {
    uniform int y = taskIndex;
    foreach (x = 0 ... w) {
        float dx = x - w / 2, dy = y - h / 2;
        float u = c * dx - s * dy + w / 2, v = s * dx + c * dy + h / 2;
        int x0 = (int)floor(u), y0 = (int)floor(v), pixel = 0;
        if (x0 >= 0 && y0 >= 0 && x0 < w - 1 && y0 < h - 1) {
            float fx = u - x0, fy = v - y0;
            int at = y0 * w + x0;
            int p00 = src[at], p01 = src[at + 1], p10 = src[at + w], p11 = src[at + w + 1];
            for (uniform int k = 0; k < 4; k++) {
                float top = channel(p00, k) * (1.f - fx) + channel(p01, k) * fx;
                float bottom = channel(p10, k) * (1.f - fx) + channel(p11, k) * fx;
                pixel |= (int)(top * (1.f - fy) + bottom * fy + .5f) << (8 * k);
            }
        }
        dst[y * w + x] = pixel;
    }
}
export void warp(const uniform int src[], uniform int dst[], uniform int w, uniform int h, uniform float c, uniform float s) {
    launch[h] warp_row(src, dst, w, h, c, s);
}
