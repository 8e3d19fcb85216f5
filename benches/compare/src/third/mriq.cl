#define TAU 6.2831853071795865f
typedef struct { float kx, ky, kz, magnitude; } Sample;

kernel void mriq(global const Sample *restrict samples, global const float *restrict xs, global const float *restrict ys,
                 global const float *restrict zs, global float2 *restrict q, int count, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float x = xs[i], y = ys[i], z = zs[i], re = 0.f, im = 0.f;
    for (int k = 0; k < count; k++) {
        Sample sample = samples[k];
        float c, s = sincos(TAU * (sample.kx * x + sample.ky * y + sample.kz * z), &c);
        re += sample.magnitude * c;
        im += sample.magnitude * s;
    }
    q[i] = (float2)(re, im);
}
