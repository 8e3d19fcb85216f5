#define NEUTRONS 256
#define REACTIONS 5

struct Point { double energy; double sections[REACTIONS]; };

task void neutron_part(const uniform Point tables[], const uniform int offsets[], const uniform int nuclides[], const uniform double densities[],
                       const uniform double energies[], const uniform int materials[], uniform double out[], uniform int points, uniform int n) {
    uniform int first = taskIndex * NEUTRONS;
    foreach (i = first ... min(first + NEUTRONS, n)) {
        double energy = energies[i];
        int material = materials[i];
        int end = offsets[material + 1];
        double total[REACTIONS] = {0, 0, 0, 0, 0};
        for (int k = offsets[material]; k < end; k++) {
            int low = nuclides[k] * points;
            int high = low + points - 1;
            while (high - low > 1) {
                int middle = (low + high) >> 1;
                if (tables[middle].energy > energy) high = middle;
                else low = middle;
            }
            double density = densities[k], from = tables[low].energy;
            double share = (energy - from) / (tables[high].energy - from);
            for (uniform int r = 0; r < REACTIONS; r++) {
                double below = tables[low].sections[r];
                total[r] += density * (below + share * (tables[high].sections[r] - below));
            }
        }
        for (uniform int r = 0; r < REACTIONS; r++) out[i * REACTIONS + r] = total[r];
    }
}
export void neutron(const uniform Point tables[], const uniform int offsets[], const uniform int nuclides[], const uniform double densities[],
                    const uniform double energies[], const uniform int materials[], uniform double out[], uniform int points, uniform int n) {
    launch[(n + NEUTRONS - 1) / NEUTRONS] neutron_part(tables, offsets, nuclides, densities, energies, materials, out, points, n);
}
