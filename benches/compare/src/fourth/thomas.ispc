// A task takes a band of systems row by row, so that it reads memory in runs.
#define BAND 256

task void thomas_band(const uniform float lower[], const uniform float diagonal[], const uniform float upper[], const uniform float right[], uniform float factors[], uniform float x[], uniform int size, uniform int systems) {
    uniform int first = taskIndex * BAND;
    uniform int end = min(first + BAND, systems);
    foreach (at = first ... end) {
        float scale = 1.f / diagonal[at];
        factors[at] = upper[at] * scale;
        x[at] = right[at] * scale;
    }
    for (uniform int row = 1; row < size; row++) {
        foreach (at = row * systems + first ... row * systems + end) {
            float below = lower[at];
            float scale = 1.f / (diagonal[at] - below * factors[at - systems]);
            factors[at] = upper[at] * scale;
            x[at] = (right[at] - below * x[at - systems]) * scale;
        }
    }
    for (uniform int row = size - 2; row >= 0; row--) {
        foreach (at = row * systems + first ... row * systems + end) x[at] -= factors[at] * x[at + systems];
    }
}
export void thomas(const uniform float lower[], const uniform float diagonal[], const uniform float upper[], const uniform float right[], uniform float factors[], uniform float x[], uniform int size, uniform int systems) {
    launch[(systems + BAND - 1) / BAND] thomas_band(lower, diagonal, upper, right, factors, x, size, systems);
}
