#define TAU 6.2831853071795865f
struct Sample { float kx, ky, kz, magnitude; };

task void mriq_part(const uniform Sample samples[], const uniform float xs[], const uniform float ys[], const uniform float zs[], uniform float q[], uniform int count, uniform int n) {
    foreach (i = taskIndex * 256 ... min((uniform int)taskIndex * 256 + 256, n)) {
        float x = xs[i], y = ys[i], z = zs[i], re = 0.f, im = 0.f;
        for (uniform int k = 0; k < count; k++) {
            uniform Sample sample = samples[k];
            float s, c;
            sincos(TAU * (sample.kx * x + sample.ky * y + sample.kz * z), &s, &c);
            re += sample.magnitude * c;
            im += sample.magnitude * s;
        }
        q[2 * i] = re;
        q[2 * i + 1] = im;
    }
}
export void mriq(const uniform Sample samples[], const uniform float xs[], const uniform float ys[], const uniform float zs[], uniform float q[], uniform int count, uniform int n) {
    launch[(n + 255) / 256] mriq_part(samples, xs, ys, zs, q, count, n);
}
