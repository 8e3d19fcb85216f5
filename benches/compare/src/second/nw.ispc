task void nw_tile(const uniform int similar[], uniform int score[], uniform int cols, uniform int penalty, uniform int diagonal, uniform int first) {
    uniform int tile[17 * 17], near[16 * 16];
    uniform int bx = taskIndex + first;
    uniform int base = cols * 16 * (diagonal - bx) + 16 * bx;
    tile[0] = score[base];
    foreach (t = 0 ... 16) {
        for (uniform int r = 0; r < 16; r++) near[r * 16 + t] = similar[base + cols * (r + 1) + t + 1];
        tile[(t + 1) * 17] = score[base + cols * (t + 1)];
        tile[t + 1] = score[base + t + 1];
    }
    for (uniform int m = 0; m < 31; m++) {
        foreach (t = 0 ... 16) {
            if (t <= m && m - t < 16) {
                int x = t + 1, y = m - t + 1;
                int matched = tile[(y - 1) * 17 + x - 1] + near[(y - 1) * 16 + x - 1];
                tile[y * 17 + x] = max(max(matched, tile[y * 17 + x - 1] - penalty), tile[(y - 1) * 17 + x] - penalty);
            }
        }
    }
    foreach (t = 0 ... 16) {
        for (uniform int r = 0; r < 16; r++) score[base + cols * (r + 1) + t + 1] = tile[(r + 1) * 17 + t + 1];
    }
}
export void nw(const uniform int similar[], uniform int score[], uniform int cols, uniform int penalty, uniform int diagonal, uniform int first) {
    launch[min(diagonal, cols / 16 - 1) + 1 - first] nw_tile(similar, score, cols, penalty, diagonal, first);
}
