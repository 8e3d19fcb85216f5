#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define N 8
#define NODES (N * N * N)

kernel void spectral(global const double *restrict u, global const double *restrict geometry, global const double *restrict derivative,
                     global double *restrict out, int elements) {
    local double d[N * N], own[NODES], flux_r[NODES], flux_s[NODES], flux_t[NODES];
    int i = get_local_id(0), j = get_local_id(1), k = get_local_id(2), node = (k * N + j) * N + i, element = get_group_id(0);
    if (node < N * N) d[node] = derivative[node];
    own[node] = u[element * NODES + node];
    barrier(CLK_LOCAL_MEM_FENCE);
    double r = 0., s = 0., t = 0.;
    for (int l = 0; l < N; l++) {
        r += d[i * N + l] * own[(k * N + j) * N + l];
        s += d[j * N + l] * own[(k * N + l) * N + i];
        t += d[k * N + l] * own[(l * N + j) * N + i];
    }
    global const double *g = geometry + element * 6 * NODES + node;
    double rr = g[0], rs = g[NODES], rt = g[2 * NODES];
    double ss = g[3 * NODES], st = g[4 * NODES], tt = g[5 * NODES];
    flux_r[node] = rr * r + rs * s + rt * t;
    flux_s[node] = rs * r + ss * s + st * t;
    flux_t[node] = rt * r + st * s + tt * t;
    barrier(CLK_LOCAL_MEM_FENCE);
    double sum = 0.;
    for (int l = 0; l < N; l++) {
        sum += d[l * N + i] * flux_r[(k * N + j) * N + l]
             + d[l * N + j] * flux_s[(k * N + l) * N + i]
             + d[l * N + k] * flux_t[(l * N + j) * N + i];
    }
    out[element * NODES + node] = sum;
}
