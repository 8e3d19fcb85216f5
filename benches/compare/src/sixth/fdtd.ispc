struct Medium { float decay, gain; };

task void fdtd_layer(const uniform float e[], const uniform float h[], const uniform uint8 kinds[], const uniform Medium media[], uniform float next[],
                     uniform int nx, uniform int ny, uniform int nz) {
    uniform int z = taskIndex + 1, layer = nx * ny, volume = nx * ny * nz;
    for (uniform int y = 1; y < ny; y++) {
        foreach (x = 1 ... nx) {
            int i = z * layer + y * nx + x;
            int j = i + volume, k = i + 2 * volume, kind = kinds[i];
            float decay = media[kind].decay, gain = media[kind].gain;
            next[i] = decay * e[i] + gain * ((h[k] - h[k - nx]) - (h[j] - h[j - layer]));
            next[j] = decay * e[j] + gain * ((h[i] - h[i - layer]) - (h[k] - h[k - 1]));
            next[k] = decay * e[k] + gain * ((h[j] - h[j - 1]) - (h[i] - h[i - nx]));
        }
    }
}
export void fdtd(const uniform float e[], const uniform float h[], const uniform uint8 kinds[], const uniform Medium media[], uniform float next[],
                 uniform int nx, uniform int ny, uniform int nz) {
    launch[nz - 1] fdtd_layer(e, h, kinds, media, next, nx, ny, nz);
}
