// The first and last columns are done apart, so that the rest need no gathers.
static inline uint8 edge(const uniform uint8 up[], const uniform uint8 mid[], const uniform uint8 low[], int l, int m, int r) {
    int ul = up[l], um = up[m], ur = up[r], ml = mid[l], mr = mid[r], ll = low[l], lm = low[m], lr = low[r];
    int across = ur + 2 * mr + lr - ul - 2 * ml - ll;
    int down = ul + 2 * um + ur - ll - 2 * lm - lr;
    return min(abs(across) + abs(down), 255);
}

task void sobel_row(const uniform uint8 image[], uniform uint8 edges[], uniform int width, uniform int height) {
    uniform int y = taskIndex;
    const uniform uint8 *uniform up = image + max(y - 1, 0) * width;
    const uniform uint8 *uniform mid = image + y * width;
    const uniform uint8 *uniform low = image + min(y + 1, height - 1) * width;
    foreach (x = 1 ... width - 1) edges[y * width + x] = edge(up, mid, low, x - 1, x, x + 1);
    foreach (side = 0 ... 2) {
        int x = side * (width - 1);
        edges[y * width + x] = edge(up, mid, low, max(x - 1, 0), x, min(x + 1, width - 1));
    }
}
export void sobel(const uniform uint8 image[], uniform uint8 edges[], uniform int width, uniform int height) {
    launch[height] sobel_row(image, edges, width, height);
}
