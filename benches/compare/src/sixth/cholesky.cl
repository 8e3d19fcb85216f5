#define UNITS 32

kernel void cholesky(global const float *restrict matrices, global float *restrict factors, int n, int batch) {
    local float tile[UNITS * UNITS];
    int row = get_local_id(0), base = get_group_id(0) * n * n;
    if (row < n) {
        for (int column = 0; column < n; column++) tile[column * UNITS + row] = matrices[base + column * n + row];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < n; k++) {
        float pivot = sqrt(tile[k * UNITS + k]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (row >= k && row < n) tile[k * UNITS + row] /= pivot;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (row > k && row < n) {
            float own = tile[k * UNITS + row];
            for (int column = k + 1; column <= row; column++) tile[column * UNITS + row] -= own * tile[k * UNITS + column];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < n) {
        for (int column = 0; column < n; column++) factors[base + column * n + row] = column <= row ? tile[column * UNITS + row] : 0.f;
    }
}
