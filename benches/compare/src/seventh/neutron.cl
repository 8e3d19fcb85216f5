#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REACTIONS 5

typedef struct { double energy, sections[REACTIONS]; } Point;

static inline void accumulate(double *total, global const Point *below, global const Point *above, double energy, double density) {
    double share = (energy - below->energy) / (above->energy - below->energy);
    for (int r = 0; r < REACTIONS; r++) total[r] += density * (below->sections[r] + share * (above->sections[r] - below->sections[r]));
}

kernel void neutron(global const Point *restrict tables, global const uint *restrict offsets, global const uint *restrict nuclides,
                    global const double *restrict densities, global const double *restrict energies, global const uint *restrict materials,
                    global double *restrict out, int points, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    double energy = energies[i];
    int material = materials[i];
    double total[REACTIONS] = {0., 0., 0., 0., 0.};
    for (int k = offsets[material], end = offsets[material + 1]; k < end; k++) {
        global const Point *table = tables + (int)nuclides[k] * points;
        double density = densities[k];
        int low = 0, high = points - 1;
        while (high - low > 1) {
            int middle = (low + high) / 2;
            if (table[middle].energy > energy) high = middle;
            else low = middle;
        }
        accumulate(total, &table[low], &table[high], energy, density);
    }
    for (int r = 0; r < REACTIONS; r++) out[i * REACTIONS + r] = total[r];
}
