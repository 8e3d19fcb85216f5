struct Atom { double x, y, z, w; };

task void lj_part(const uniform Atom position[], const uniform int neighbours[], uniform Atom forces[], uniform int n, uniform int count, uniform double cutoff) {
    foreach (i = taskIndex * 256 ... taskIndex * 256 + 256) {
        double x = position[i].x, y = position[i].y, z = position[i].z, fx = 0, fy = 0, fz = 0;
        for (uniform int j = 0; j < count; j++) {
            int other = neighbours[j * n + i];
            double dx = x - position[other].x, dy = y - position[other].y, dz = z - position[other].z;
            double r2 = dx * dx + dy * dy + dz * dz;
            if (r2 < cutoff) {
                double r2inv = 1 / r2;
                double r6inv = r2inv * r2inv * r2inv;
                double size = r2inv * r6inv * (48 * r6inv - 24);
                fx += dx * size;
                fy += dy * size;
                fz += dz * size;
            }
        }
        forces[i].x = fx;
        forces[i].y = fy;
        forces[i].z = fz;
        forces[i].w = 0;
    }
}
export void lj(const uniform Atom position[], const uniform int neighbours[], uniform Atom forces[], uniform int n, uniform int count, uniform double cutoff) {
    launch[n / 256] lj_part(position, neighbours, forces, n, count, cutoff);
}
