#define ROUNDS 32
#define CLOSE 1.0d-12
#define BODIES 1024

struct Orbit { double axis, eccentricity, mean_anomaly; };

task void kepler_part(const uniform Orbit orbits[], uniform double places[], uniform int n) {
    uniform int first = taskIndex * BODIES;
    foreach (i = first ... min(first + BODIES, n)) {
        double axis = orbits[i].axis, e = orbits[i].eccentricity, mean = orbits[i].mean_anomaly;
        double anomaly = mean + (mean < 0 ? -0.85d0 : 0.85d0) * e, s, c;
        for (int k = 0; k < ROUNDS; k++) {
            sincos(anomaly, &s, &c);
            double change = (anomaly - e * s - mean) / (1.0d0 - e * c);
            anomaly -= change;
            if (abs(change) < CLOSE) break;
        }
        sincos(anomaly, &s, &c);
        places[2 * i] = axis * (c - e);
        places[2 * i + 1] = axis * sqrt(1.0d0 - e * e) * s;
    }
}
export void kepler(const uniform Orbit orbits[], uniform double places[], uniform int n) {
    launch[(n + BODIES - 1) / BODIES] kepler_part(orbits, places, n);
}
