struct Membrane { double v, m, h, n; };

task void neuron_part(const uniform Membrane before[], const uniform double currents[], uniform Membrane after[], uniform int count, uniform double dt, uniform int steps) {
    foreach (i = taskIndex * 128 ... min((uniform int)taskIndex * 128 + 128, count)) {
        double v = before[i].v, m = before[i].m, h = before[i].h, n = before[i].n, current = currents[i];
        for (uniform int step = 0; step < steps; step++) {
            double alpha_m = 0.1d0 * (v + 40) / (1 - exp(-(v + 40) / 10));
            double beta_m = 4 * exp(-(v + 65) / 18);
            double alpha_h = 0.07d0 * exp(-(v + 65) / 20);
            double beta_h = 1 / (1 + exp(-(v + 35) / 10));
            double alpha_n = 0.01d0 * (v + 55) / (1 - exp(-(v + 55) / 10));
            double beta_n = 0.125d0 * exp(-(v + 65) / 80);
            double sodium = 120 * m * m * m * h * (v - 50);
            double potassium = 36 * n * n * n * n * (v + 77);
            double leak = 0.3d0 * (v + 54.387d0);
            v += dt * (current - sodium - potassium - leak);
            m += dt * (alpha_m * (1 - m) - beta_m * m);
            h += dt * (alpha_h * (1 - h) - beta_h * h);
            n += dt * (alpha_n * (1 - n) - beta_n * n);
        }
        Membrane end = {v, m, h, n};
        after[i] = end;
    }
}
export void neuron(const uniform Membrane before[], const uniform double currents[], uniform Membrane after[], uniform int count, uniform double dt, uniform int steps) {
    launch[(count + 127) / 128] neuron_part(before, currents, after, count, dt, steps);
}
