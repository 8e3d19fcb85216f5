// The tile is uniform, so it needs no copy, and each lane has its own counts in place of atomics.
#define TILE 256
#define BINS 20
struct Direction { float x, y, z; };

task void tpacf_tiles(const uniform Direction data[], const uniform Direction random[], const uniform float edges[], uniform int histograms[]) {
    int counts[BINS];
    for (uniform int bin = 0; bin < BINS; bin++) counts[bin] = 0;
    foreach (i = taskIndex0 * TILE ... taskIndex0 * TILE + TILE) {
        Direction own = data[i];
        for (uniform int j = 0; j < TILE; j++) {
            uniform Direction other = random[taskIndex1 * TILE + j];
            float near = own.x * other.x + own.y * other.y + own.z * other.z;
            int low = 0, high = BINS;
            while (high > low + 1) {
                int middle = (low + high) >> 1;
                if (near >= edges[middle]) high = middle;
                else low = middle;
            }
            counts[low] += 1;
        }
    }
    for (uniform int bin = 0; bin < BINS; bin++) histograms[taskIndex * BINS + bin] = reduce_add(counts[bin]);
}
export void tpacf(const uniform Direction data[], const uniform Direction random[], const uniform float edges[], uniform int histograms[], uniform int across, uniform int down) {
    launch[across, down] tpacf_tiles(data, random, edges, histograms);
}
