#define BETA1 0.9f
#define BETA2 0.999f
#define EPSILON 1e-8f

typedef struct { float w, m, v; } State;

static inline State stepped(float w, float g, float m, float v, float rate, float bias) {
    m = BETA1 * m + (1.f - BETA1) * g;
    v = BETA2 * v + (1.f - BETA2) * g * g;
    return (State){w - rate * m / (sqrt(v / bias) + EPSILON), m, v};
}

kernel void adam(global const float *restrict w, global const float *restrict g, global const float *restrict m, global const float *restrict v,
                 global float *restrict next_w, global float *restrict next_m, global float *restrict next_v, float rate, float bias, int n) {
    int i = get_global_id(0);
    if (i < n) {
        State next = stepped(w[i], g[i], m[i], v[i], rate, bias);
        next_w[i] = next.w;
        next_m[i] = next.m;
        next_v[i] = next.v;
    }
}
