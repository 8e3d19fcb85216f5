typedef struct { float f[9]; } Cell;
constant float CX[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
constant float CY[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
constant float WEIGHT[9] = {4.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36};

kernel void lbm(global const Cell *restrict src, global const uchar *restrict solid, global Cell *restrict dst,
                int nx, int ny, float omega) {
    int x = get_global_id(0), y = get_global_id(1);
    int east = x + 1 == nx ? 0 : x + 1, west = x == 0 ? nx - 1 : x - 1;
    int north = y + 1 == ny ? 0 : y + 1, south = y == 0 ? ny - 1 : y - 1;
    float f[9] = {
        src[y * nx + x].f[0], src[y * nx + west].f[1], src[south * nx + x].f[2],
        src[y * nx + east].f[3], src[north * nx + x].f[4], src[south * nx + west].f[5],
        src[south * nx + east].f[6], src[north * nx + east].f[7], src[north * nx + west].f[8]};
    if (solid[y * nx + x]) {
        float t;
        t = f[1]; f[1] = f[3]; f[3] = t;
        t = f[2]; f[2] = f[4]; f[4] = t;
        t = f[5]; f[5] = f[7]; f[7] = t;
        t = f[6]; f[6] = f[8]; f[8] = t;
    } else {
        float rho = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
        float ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / rho;
        float uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / rho;
        float rest = 1.f - 1.5f * (ux * ux + uy * uy);
        for (int q = 0; q < 9; q++) {
            float u = CX[q] * ux + CY[q] * uy;
            f[q] += omega * (WEIGHT[q] * rho * (rest + 3.f * u + 4.5f * u * u) - f[q]);
        }
    }
    for (int q = 0; q < 9; q++) dst[y * nx + x].f[q] = f[q];
}
