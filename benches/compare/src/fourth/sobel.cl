static inline int pixel(global const uchar *image, int x, int y, int width, int height) {
    return image[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)];
}

kernel void sobel(global const uchar *restrict image, global uchar *restrict edges, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
#define AT(dx, dy) pixel(image, x + dx, y + dy, width, height)
    int ul = AT(-1, -1), um = AT(0, -1), ur = AT(1, -1);
    int ml = AT(-1, 0), mr = AT(1, 0);
    int ll = AT(-1, 1), lm = AT(0, 1), lr = AT(1, 1);
    int across = ur + 2 * mr + lr - ul - 2 * ml - ll;
    int down = ul + 2 * um + ur - ll - 2 * lm - lr;
    edges[y * width + x] = min(abs(across) + abs(down), 255u);
}
