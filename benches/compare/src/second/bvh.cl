typedef struct { float lo[3], hi[3]; uint left, right; } Node;

kernel void bvh(global const Node *restrict nodes, global const float4 *restrict spheres, global float *restrict depth, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float origin[3] = {16.f, 16.f, -32.f};
    float d[3] = {(x + .5f) / n - .5f, (y + .5f) / n - .5f, 1.f};
    float inverse[3] = {1.f / d[0], 1.f / d[1], 1.f / d[2]};
    float a = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
    float best = 100.f;
    uint stack[32];
    stack[0] = 0;
    int top = 1;
    while (top > 0) {
        top -= 1;
        Node node = nodes[stack[top]];
        float near = 0.f, far = best;
#pragma unroll // Without it, PoCL 7.1 crashes.
        for (int axis = 0; axis < 3; axis++) {
            float t0 = (node.lo[axis] - origin[axis]) * inverse[axis];
            float t1 = (node.hi[axis] - origin[axis]) * inverse[axis];
            near = fmax(near, fmin(t0, t1));
            far = fmin(far, fmax(t0, t1));
        }
        if (near > far) continue;
        if (node.right == 0) {
            float4 s = spheres[node.left];
            float c[3] = {s.x - origin[0], s.y - origin[1], s.z - origin[2]};
            float t = (c[0] * d[0] + c[1] * d[1] + c[2] * d[2]) / a;
            float e[3] = {c[0] - t * d[0], c[1] - t * d[1], c[2] - t * d[2]};
            float gap = s.w * s.w - (e[0] * e[0] + e[1] * e[1] + e[2] * e[2]);
            if (gap > 0.f) best = fmin(best, t - sqrt(gap / a));
        } else {
            stack[top] = node.right;
            stack[top + 1] = node.left;
            top += 2;
        }
    }
    depth[y * n + x] = best;
}
