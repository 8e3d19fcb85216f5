typedef struct { float x, y, z; } Point;
typedef struct { Point a, b, c; } Triangle;

static inline Point minus(Point p, Point q) { return (Point){p.x - q.x, p.y - q.y, p.z - q.z}; }
static inline Point along(Point p, Point way, float t) { return (Point){p.x + way.x * t, p.y + way.y * t, p.z + way.z * t}; }
static inline float dot3(Point p, Point q) { return p.x * q.x + p.y * q.y + p.z * q.z; }

static inline Point closest_on(global const Triangle *triangle, Point p) {
    Point a = triangle->a, b = triangle->b, c = triangle->c;
    Point ab = minus(b, a), ac = minus(c, a), ap = minus(p, a);
    float d1 = dot3(ab, ap), d2 = dot3(ac, ap);
    if (d1 <= 0.f && d2 <= 0.f) return a;
    Point bp = minus(p, b);
    float d3 = dot3(ab, bp), d4 = dot3(ac, bp);
    if (d3 >= 0.f && d4 <= d3) return b;
    float vc = d1 * d4 - d3 * d2;
    if (vc <= 0.f && d1 >= 0.f && d3 <= 0.f) return along(a, ab, d1 / (d1 - d3));
    Point cp = minus(p, c);
    float d5 = dot3(ab, cp), d6 = dot3(ac, cp);
    if (d6 >= 0.f && d5 <= d6) return c;
    float vb = d5 * d2 - d1 * d6;
    if (vb <= 0.f && d2 >= 0.f && d6 <= 0.f) return along(a, ac, d2 / (d2 - d6));
    float va = d3 * d6 - d5 * d4;
    if (va <= 0.f && d4 >= d3 && d5 >= d6) return along(b, minus(c, b), (d4 - d3) / ((d4 - d3) + (d5 - d6)));
    float scale = 1.f / (va + vb + vc);
    return along(along(a, ab, vb * scale), ac, vc * scale);
}

static inline float distance_to(global const Triangle *mesh, int faces, Point p) {
    float least = FLT_MAX;
    for (int face = 0; face < faces; face++) {
        Point gap = minus(closest_on(&mesh[face], p), p);
        least = fmin(least, dot3(gap, gap));
    }
    return sqrt(least);
}

kernel void closest(global const Triangle *restrict mesh, global const Point *restrict points, global float *restrict distances, int faces, int n) {
    int i = get_global_id(0);
    if (i < n) distances[i] = distance_to(mesh, faces, points[i]);
}
