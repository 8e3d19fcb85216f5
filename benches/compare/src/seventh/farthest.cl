#define UNITS 256

typedef struct { float x, y, z; } Point;

static inline float squared_distance(Point p, Point q) {
    float x = p.x - q.x, y = p.y - q.y, z = p.z - q.z;
    return x * x + y * y + z * z;
}

kernel void farthest(global const Point *restrict points, global float *restrict gaps, global uint *restrict picks, int n, int samples, int clouds) {
    local float widest[UNITS];
    local uint owners[UNITS];
    int t = get_local_id(0), cloud = get_group_id(0), base = cloud * n;
    for (int k = t; k < n; k += UNITS) gaps[base + k] = FLT_MAX;
    if (t == 0) picks[cloud * samples] = 0;
    uint last = 0;
    for (int sample = 1; sample < samples; sample++) {
        Point from = points[base + last];
        float best = -1.f;
        uint owner = 0;
        for (int k = t; k < n; k += UNITS) {
            float gap = fmin(gaps[base + k], squared_distance(points[base + k], from));
            gaps[base + k] = gap;
            if (gap > best) {
                best = gap;
                owner = k;
            }
        }
        widest[t] = best;
        owners[t] = owner;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int stride = UNITS / 2; stride > 0; stride /= 2) {
            if (t < stride) {
                float gap = widest[t + stride];
                uint other = owners[t + stride];
                if (gap > widest[t] || (gap == widest[t] && other < owners[t])) {
                    widest[t] = gap;
                    owners[t] = other;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        last = owners[0];
        if (t == 0) picks[cloud * samples + sample] = last;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
