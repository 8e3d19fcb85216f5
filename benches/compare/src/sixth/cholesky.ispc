// A matrix is factorised where its result goes, with no tile.
task void cholesky_one(const uniform float matrices[], uniform float factors[], uniform int n) {
    const uniform float *uniform matrix = matrices + taskIndex * n * n;
    uniform float *uniform factor = factors + taskIndex * n * n;
    for (uniform int column = 0; column < n; column++) {
        foreach (row = 0 ... n) {
            float value = matrix[column * n + row];
            factor[column * n + row] = column <= row ? value : 0.f;
        }
    }
    for (uniform int k = 0; k < n; k++) {
        uniform float pivot = sqrt(factor[k * n + k]);
        foreach (row = k ... n) factor[k * n + row] /= pivot;
        for (uniform int column = k + 1; column < n; column++) {
            uniform float scale = factor[k * n + column];
            foreach (row = column ... n) factor[column * n + row] -= factor[k * n + row] * scale;
        }
    }
}
export void cholesky(const uniform float matrices[], uniform float factors[], uniform int n, uniform int batch) {
    launch[batch] cholesky_one(matrices, factors, n);
}
