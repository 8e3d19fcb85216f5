#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef struct { double v, m, h, n; } Membrane;

kernel void neuron(global const Membrane *restrict before, global const double *restrict currents,
                   global Membrane *restrict after, int count, double dt, uint steps) {
    int i = get_global_id(0);
    if (i >= count) return;
    double v = before[i].v, m = before[i].m, h = before[i].h, n = before[i].n, current = currents[i];
    for (uint step = 0; step < steps; step++) {
        double alpha_m = 0.1 * (v + 40) / (1 - exp(-(v + 40) / 10));
        double beta_m = 4 * exp(-(v + 65) / 18);
        double alpha_h = 0.07 * exp(-(v + 65) / 20);
        double beta_h = 1 / (1 + exp(-(v + 35) / 10));
        double alpha_n = 0.01 * (v + 55) / (1 - exp(-(v + 55) / 10));
        double beta_n = 0.125 * exp(-(v + 65) / 80);
        double sodium = 120 * m * m * m * h * (v - 50);
        double potassium = 36 * n * n * n * n * (v + 77);
        double leak = 0.3 * (v + 54.387);
        v += dt * (current - sodium - potassium - leak);
        m += dt * (alpha_m * (1 - m) - beta_m * m);
        h += dt * (alpha_h * (1 - h) - beta_h * h);
        n += dt * (alpha_n * (1 - n) - beta_n * n);
    }
    after[i] = (Membrane){v, m, h, n};
}
