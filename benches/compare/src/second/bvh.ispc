typedef unsigned int32 u32;

struct Node { float lo[3], hi[3]; u32 left, right; };
struct Sphere { float x, y, z, w; };

task void bvh_row(const uniform Node nodes[], const uniform Sphere spheres[], uniform float depth[], uniform int n) {
    uniform int y = taskIndex;
    foreach (x = 0 ... n) {
        uniform float origin[3] = {16.f, 16.f, -32.f};
        float d[3] = {(x + .5f) / n - .5f, (y + .5f) / n - .5f, 1.f};
        float inverse[3] = {1.f / d[0], 1.f / d[1], 1.f / d[2]};
        float a = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
        float best = 100.f;
        int stack[32];
        stack[0] = 0;
        int top = 1;
        while (top > 0) {
            top -= 1;
            int at = stack[top];
            float near = 0.f, far = best;
            for (uniform int axis = 0; axis < 3; axis++) {
                float t0 = (nodes[at].lo[axis] - origin[axis]) * inverse[axis];
                float t1 = (nodes[at].hi[axis] - origin[axis]) * inverse[axis];
                near = max(near, min(t0, t1));
                far = min(far, max(t0, t1));
            }
            if (near > far) continue;
            int left = nodes[at].left, right = nodes[at].right;
            if (right == 0) {
                Sphere s = spheres[left];
                float c[3] = {s.x - origin[0], s.y - origin[1], s.z - origin[2]};
                float t = (c[0] * d[0] + c[1] * d[1] + c[2] * d[2]) / a;
                float e[3] = {c[0] - t * d[0], c[1] - t * d[1], c[2] - t * d[2]};
                float gap = s.w * s.w - (e[0] * e[0] + e[1] * e[1] + e[2] * e[2]);
                if (gap > 0.f) best = min(best, t - sqrt(gap / a));
            } else {
                stack[top] = right;
                stack[top + 1] = left;
                top += 2;
            }
        }
        depth[y * n + x] = best;
    }
}
export void bvh(const uniform Node nodes[], const uniform Sphere spheres[], uniform float depth[], uniform int n) {
    launch[n] bvh_row(nodes, spheres, depth, n);
}
