typedef struct { float re, im; } Complex;

kernel void fft(global const Complex *restrict x, global const Complex *restrict twiddle, global Complex *restrict y) {
    local Complex s[512];
    int t = get_local_id(0), base = get_group_id(0) * 512;
    s[t] = x[base + t];
    s[t + 256] = x[base + t + 256];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stage = 0; stage < 9; stage++) {
        int p = 1 << stage, k = t & (p - 1);
        Complex a = s[t], b = s[t + 256], w = twiddle[k << (8 - stage)];
        float re = b.re * w.re - b.im * w.im, im = b.re * w.im + b.im * w.re;
        Complex sum = {a.re + re, a.im + im}, difference = {a.re - re, a.im - im};
        barrier(CLK_LOCAL_MEM_FENCE);
        s[2 * t - k] = sum;
        s[2 * t - k + p] = difference;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    y[base + t] = s[t];
    y[base + t + 256] = s[t + 256];
}
