#pragma OPENCL EXTENSION cl_khr_fp64 : enable
kernel void lj(global const double4 *restrict position, global const uint *restrict neighbours,
               global double4 *restrict forces, int n, int count, double cutoff) {
    int i = get_global_id(0);
    double4 own = position[i];
    double fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < count; j++) {
        double4 other = position[neighbours[j * n + i]];
        double dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z;
        double r2 = dx * dx + dy * dy + dz * dz;
        if (r2 < cutoff) {
            double r2inv = 1.0 / r2, r6inv = r2inv * r2inv * r2inv;
            double size = r2inv * r6inv * (48.0 * r6inv - 24.0);
            fx += dx * size;
            fy += dy * size;
            fz += dz * size;
        }
    }
    forces[i] = (double4)(fx, fy, fz, 0);
}
