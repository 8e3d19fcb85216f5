#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define ROUNDS 32
#define CLOSE 1e-12

typedef struct { double axis, eccentricity, mean_anomaly; } Orbit;

static inline double2 place(Orbit orbit) {
    double e = orbit.eccentricity, mean = orbit.mean_anomaly;
    double anomaly = mean + copysign(0.85 * e, mean);
    for (int k = 0; k < ROUNDS; k++) {
        double c, s = sincos(anomaly, &c);
        double change = (anomaly - e * s - mean) / (1.0 - e * c);
        anomaly -= change;
        if (fabs(change) < CLOSE) break;
    }
    double c, s = sincos(anomaly, &c);
    return (double2)(orbit.axis * (c - e), orbit.axis * sqrt(1.0 - e * e) * s);
}

kernel void kepler(global const Orbit *restrict orbits, global double2 *restrict places, int n) {
    int i = get_global_id(0);
    if (i < n) places[i] = place(orbits[i]);
}
