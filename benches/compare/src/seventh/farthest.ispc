// One gang has a cloud, and its reductions take the place of the tree.
struct Point { float x, y, z; };

task void farthest_cloud(const uniform Point points[], uniform float gaps[], uniform int picks[], uniform int n, uniform int samples) {
    uniform int cloud = taskIndex;
    uniform int base = cloud * n, last = 0;
    foreach (k = 0 ... n) gaps[base + k] = floatbits(0x7F7FFFFF);
    picks[cloud * samples] = 0;
    for (uniform int sample = 1; sample < samples; sample++) {
        uniform Point from = points[base + last];
        float best = -1.f;
        int owner = 0;
        foreach (k = 0 ... n) {
            float x = points[base + k].x - from.x, y = points[base + k].y - from.y, z = points[base + k].z - from.z;
            float gap = min(gaps[base + k], x * x + y * y + z * z);
            gaps[base + k] = gap;
            if (gap > best) {
                best = gap;
                owner = k;
            }
        }
        uniform float widest = reduce_max(best);
        last = reduce_min(best == widest ? owner : n);
        picks[cloud * samples + sample] = last;
    }
}
export void farthest(const uniform Point points[], uniform float gaps[], uniform int picks[], uniform int n, uniform int samples, uniform int clouds) {
    launch[clouds] farthest_cloud(points, gaps, picks, n, samples);
}
