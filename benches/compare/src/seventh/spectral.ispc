// A gang runs along an edge, so that no load is a gather. That needs the matrix transposed too.
#define N 8
#define NODES (N * N * N)

task void spectral_element(const uniform double u[], const uniform double geometry[], const uniform double d[], const uniform double transposed[], uniform double out[]) {
    uniform int element = taskIndex;
    const uniform double *uniform own = u + element * NODES;
    const uniform double *uniform g = geometry + element * 6 * NODES;
    uniform double flux_r[NODES], flux_s[NODES], flux_t[NODES];
    for (uniform int k = 0; k < N; k++) {
        for (uniform int j = 0; j < N; j++) {
            foreach (i = 0 ... N) {
                int node = (k * N + j) * N + i;
                double r = 0, s = 0, t = 0;
                for (uniform int l = 0; l < N; l++) {
                    r += transposed[l * N + i] * own[(k * N + j) * N + l];
                    s += d[j * N + l] * own[(k * N + l) * N + i];
                    t += d[k * N + l] * own[(l * N + j) * N + i];
                }
                double rr = g[node], rs = g[NODES + node], rt = g[2 * NODES + node];
                double ss = g[3 * NODES + node], st = g[4 * NODES + node], tt = g[5 * NODES + node];
                flux_r[node] = rr * r + rs * s + rt * t;
                flux_s[node] = rs * r + ss * s + st * t;
                flux_t[node] = rt * r + st * s + tt * t;
            }
        }
    }
    for (uniform int k = 0; k < N; k++) {
        for (uniform int j = 0; j < N; j++) {
            foreach (i = 0 ... N) {
                double sum = 0;
                for (uniform int l = 0; l < N; l++) {
                    sum += d[l * N + i] * flux_r[(k * N + j) * N + l]
                         + d[l * N + j] * flux_s[(k * N + l) * N + i]
                         + d[l * N + k] * flux_t[(l * N + j) * N + i];
                }
                out[element * NODES + (k * N + j) * N + i] = sum;
            }
        }
    }
}
export void spectral(const uniform double u[], const uniform double geometry[], const uniform double derivative[], uniform double out[], uniform int elements) {
    uniform double transposed[N * N];
    foreach (row = 0 ... N, column = 0 ... N) transposed[column * N + row] = derivative[row * N + column];
    launch[elements] spectral_element(u, geometry, derivative, transposed, out);
    sync;
}
