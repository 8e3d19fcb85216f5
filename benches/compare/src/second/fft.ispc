struct Complex { float re, im; };

task void fft_one(const uniform Complex x[], const uniform Complex twiddle[], uniform Complex y[]) {
    uniform float sre[2][512], sim[2][512];
    uniform int base = taskIndex * 512;
    foreach (t = 0 ... 512) {
        sre[0][t] = x[base + t].re;
        sim[0][t] = x[base + t].im;
    }
    for (uniform int stage = 0; stage < 9; stage++) {
        uniform int p = 1 << stage, from = stage & 1, to = 1 - (stage & 1);
        foreach (t = 0 ... 256) {
            int k = t & (p - 1);
            Complex a = {sre[from][t], sim[from][t]}, b = {sre[from][t + 256], sim[from][t + 256]}, w = twiddle[k << (8 - stage)];
            float re = b.re * w.re - b.im * w.im, im = b.re * w.im + b.im * w.re;
            sre[to][2 * t - k] = a.re + re;
            sim[to][2 * t - k] = a.im + im;
            sre[to][2 * t - k + p] = a.re - re;
            sim[to][2 * t - k + p] = a.im - im;
        }
    }
    foreach (t = 0 ... 512) {
        y[base + t].re = sre[1][t];
        y[base + t].im = sim[1][t];
    }
}
export void fft(const uniform Complex x[], const uniform Complex twiddle[], uniform Complex y[]) { launch[2048] fft_one(x, twiddle, y); }
