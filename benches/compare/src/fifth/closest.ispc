typedef float<3> float3;
struct Point { float x, y, z; };
struct Triangle { Point a, b, c; };

#define LOAD3(from) {from.x, from.y, from.z}
static inline float dot3(float3 p, float3 q) { return p.x * q.x + p.y * q.y + p.z * q.z; }

static inline float3 closest_on(const uniform Triangle &triangle, float3 p) {
    float3 a = LOAD3(triangle.a), b = LOAD3(triangle.b), c = LOAD3(triangle.c);
    float3 ab = b - a, ac = c - a, ap = p - a;
    float d1 = dot3(ab, ap), d2 = dot3(ac, ap);
    if (d1 <= 0.f && d2 <= 0.f) return a;
    float3 bp = p - b;
    float d3 = dot3(ab, bp), d4 = dot3(ac, bp);
    if (d3 >= 0.f && d4 <= d3) return b;
    float vc = d1 * d4 - d3 * d2;
    if (vc <= 0.f && d1 >= 0.f && d3 <= 0.f) return a + ab * (d1 / (d1 - d3));
    float3 cp = p - c;
    float d5 = dot3(ab, cp), d6 = dot3(ac, cp);
    if (d6 >= 0.f && d5 <= d6) return c;
    float vb = d5 * d2 - d1 * d6;
    if (vb <= 0.f && d2 >= 0.f && d6 <= 0.f) return a + ac * (d2 / (d2 - d6));
    float va = d3 * d6 - d5 * d4;
    if (va <= 0.f && d4 >= d3 && d5 >= d6) return b + (c - b) * ((d4 - d3) / ((d4 - d3) + (d5 - d6)));
    float scale = 1.f / (va + vb + vc);
    return a + ab * (vb * scale) + ac * (vc * scale);
}

task void closest_part(const uniform Triangle mesh[], const uniform Point points[], uniform float distances[], uniform int faces, uniform int n) {
    foreach (i = taskIndex * 128 ... min((uniform int)taskIndex * 128 + 128, n)) {
        float3 p = LOAD3(points[i]);
        float least = 1e30f;
        for (uniform int face = 0; face < faces; face++) {
            float3 gap = closest_on(mesh[face], p) - p;
            least = min(least, dot3(gap, gap));
        }
        distances[i] = sqrt(least);
    }
}
export void closest(const uniform Triangle mesh[], const uniform Point points[], uniform float distances[], uniform int faces, uniform int n) {
    launch[(n + 127) / 128] closest_part(mesh, points, distances, faces, n);
}
