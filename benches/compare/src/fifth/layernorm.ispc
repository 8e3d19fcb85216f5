// `reduce_add` stands for the tree.
#define EPSILON 1e-5f

task void layernorm_row(const uniform float x[], const uniform float gain[], const uniform float bias[], uniform float y[], uniform int width) {
    uniform int row = taskIndex * width;
    float sum = 0.f, square = 0.f;
    foreach (i = 0 ... width) {
        float value = x[row + i];
        sum += value;
        square += value * value;
    }
    uniform float mean = reduce_add(sum) / width;
    uniform float scale = 1.f / sqrt(reduce_add(square) / width - mean * mean + EPSILON);
    foreach (i = 0 ... width) y[row + i] = (x[row + i] - mean) * scale * gain[i] + bias[i];
}
export void layernorm(const uniform float x[], const uniform float gain[], const uniform float bias[], uniform float y[], uniform int width, uniform int tokens) {
    launch[tokens] layernorm_row(x, gain, bias, y, width);
}
