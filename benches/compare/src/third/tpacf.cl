#define TILE 256
#define BINS 20
typedef struct { float x, y, z; } Direction;

kernel void tpacf(global const Direction *restrict data, global const Direction *restrict random,
                  global const float *restrict edges, global uint *restrict histograms, int across, int down) {
    local Direction tile[TILE];
    local uint counts[BINS];
    int t = get_local_id(0);
    tile[t] = random[get_group_id(1) * TILE + t];
    if (t < BINS) counts[t] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    Direction own = data[get_global_id(0)];
    for (int j = 0; j < TILE; j++) {
        float near = own.x * tile[j].x + own.y * tile[j].y + own.z * tile[j].z;
        uint low = 0, high = BINS;
        while (high > low + 1) {
            uint middle = (low + high) / 2;
            if (near >= edges[middle]) high = middle;
            else low = middle;
        }
        atomic_inc(&counts[low]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < BINS) histograms[(get_group_id(1) * across + get_group_id(0)) * BINS + t] = counts[t];
}
