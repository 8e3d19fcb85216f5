// A program instance takes the two pixels that share a colour, so that nothing is gathered.
static inline uint channel(int fixed) { return clamp((fixed + 128) >> 8, 0, 255); }

static inline uint rgba(int y, int u, int v) {
    int c = 298 * (y - 16), d = u - 128, e = v - 128;
    uint red = channel(c + 409 * e), green = channel(c - 100 * d - 208 * e), blue = channel(c + 516 * d);
    return red | green << 8 | blue << 16 | 0xff000000u;
}

task void nv12_row(const uniform uint16 luma[], const uniform uint16 chroma[], uniform uint64 pixels[], uniform int pairs) {
    uniform int row = taskIndex * pairs, colours = taskIndex / 2 * pairs;
    foreach (x = 0 ... pairs) {
        int two = luma[row + x], colour = chroma[colours + x];
        int u = colour & 255, v = colour >> 8;
        pixels[row + x] = (uint64)rgba(two & 255, u, v) | (uint64)rgba(two >> 8, u, v) << 32;
    }
}
export void nv12(const uniform uint16 luma[], const uniform uint16 chroma[], uniform uint64 pixels[], uniform int width, uniform int height) {
    launch[height] nv12_row(luma, chroma, pixels, width / 2);
}
