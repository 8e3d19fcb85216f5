typedef struct { float decay, gain; } Medium;

kernel void fdtd(global const float *restrict e, global const float *restrict h, global const uchar *restrict kinds,
                 global const Medium *restrict media, global float *restrict next, int nx, int ny, int nz) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    if (x == 0 || y == 0 || z == 0 || x >= nx || y >= ny || z >= nz) return;
    int layer = nx * ny, volume = nx * ny * nz;
    int i = z * layer + y * nx + x;
    int j = i + volume, k = i + 2 * volume;
    float decay = media[kinds[i]].decay, gain = media[kinds[i]].gain;
    next[i] = decay * e[i] + gain * ((h[k] - h[k - nx]) - (h[j] - h[j - layer]));
    next[j] = decay * e[j] + gain * ((h[i] - h[i - layer]) - (h[k] - h[k - 1]));
    next[k] = decay * e[k] + gain * ((h[j] - h[j - 1]) - (h[i] - h[i - nx]));
}
