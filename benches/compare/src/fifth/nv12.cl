static inline uint channel(int fixed) { return clamp((fixed + 128) >> 8, 0, 255); }

static inline uint rgba(uchar y, uchar u, uchar v) {
    int c = 298 * (y - 16), d = u - 128, e = v - 128;
    uint red = channel(c + 409 * e), green = channel(c - 100 * d - 208 * e), blue = channel(c + 516 * d);
    return red | green << 8 | blue << 16 | 0xff000000u;
}

kernel void nv12(global const uchar *restrict luma, global const uchar *restrict chroma, global uint *restrict pixels, uint width, uint height) {
    uint x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    uint at = y * width + x, pair = y / 2 * width + (x & ~1u);
    pixels[at] = rgba(luma[at], chroma[pair], chroma[pair + 1]);
}
