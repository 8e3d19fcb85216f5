#define WEIGHTS 16384
#define BETA1 0.9f
#define BETA2 0.999f
#define EPSILON 1e-8f

task void adam_part(const uniform float w[], const uniform float g[], const uniform float m[], const uniform float v[],
                    uniform float next_w[], uniform float next_m[], uniform float next_v[], uniform float rate, uniform float bias, uniform int n) {
    uniform int first = taskIndex * WEIGHTS;
    foreach (i = first ... min(first + WEIGHTS, n)) {
        float gradient = g[i];
        float mean = BETA1 * m[i] + (1.f - BETA1) * gradient;
        float square = BETA2 * v[i] + (1.f - BETA2) * gradient * gradient;
        next_w[i] = w[i] - rate * mean / (sqrt(square / bias) + EPSILON);
        next_m[i] = mean;
        next_v[i] = square;
    }
}
export void adam(const uniform float w[], const uniform float g[], const uniform float m[], const uniform float v[],
                 uniform float next_w[], uniform float next_m[], uniform float next_v[], uniform float rate, uniform float bias, uniform int n) {
    launch[(n + WEIGHTS - 1) / WEIGHTS] adam_part(w, g, m, v, next_w, next_m, next_v, rate, bias, n);
}
