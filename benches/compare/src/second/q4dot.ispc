typedef unsigned int8 u8;

struct Block { float scale; u8 nibbles[16]; };

task void q4dot_rows(const uniform Block weights[], const uniform float x[], uniform float y[], uniform int cols) {
    for (uniform int line = taskIndex * 16; line < taskIndex * 16 + 16; line++) {
        float sum = 0.f;
        foreach (t = 0 ... 32) {
            for (uniform int i = 0; i < cols; i += 64) {
                int col = i + 2 * t;
                int block = (line * cols + col) >> 5;
                int at = (col & 31) >> 1, start = col - (col & 31);
                int byte = weights[block].nibbles[at];
                float scale = weights[block].scale;
                sum += ((byte & 15) - 8) * scale * x[start + at];
                sum += ((byte >> 4) - 8) * scale * x[start + at + 16];
            }
        }
        y[line] = reduce_add(sum);
    }
}
export void q4dot(const uniform Block weights[], const uniform float x[], uniform float y[], uniform int cols) {
    launch[256] q4dot_rows(weights, x, y, cols);
}
