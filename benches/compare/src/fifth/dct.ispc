#define SIDE 8

task void dct_band(const uniform uint8 image[], const uniform float basis[], const uniform float quanta[], uniform int16 coefficients[], uniform int width) {
    uniform float block[SIDE * SIDE], partial[SIDE * SIDE];
    for (uniform int left = 0; left < width; left += SIDE) {
        uniform int corner = taskIndex * SIDE * width + left;
        foreach (y = 0 ... SIDE, x = 0 ... SIDE) block[y * SIDE + x] = (int)image[corner + y * width + x] - 128;
        for (uniform int y = 0; y < SIDE; y++) {
            foreach (x = 0 ... SIDE) {
                float sum = 0.f;
                for (uniform int k = 0; k < SIDE; k++) sum += basis[k * SIDE + y] * block[k * SIDE + x];
                partial[y * SIDE + x] = sum;
            }
        }
        for (uniform int y = 0; y < SIDE; y++) {
            foreach (x = 0 ... SIDE) {
                float sum = 0.f;
                for (uniform int k = 0; k < SIDE; k++) sum += partial[y * SIDE + k] * basis[k * SIDE + x];
                coefficients[corner + y * width + x] = (int)round(sum / quanta[y * SIDE + x]);
            }
        }
    }
}
export void dct(const uniform uint8 image[], const uniform float basis[], const uniform float quanta[], uniform int16 coefficients[], uniform int width, uniform int height) {
    launch[height / SIDE] dct_band(image, basis, quanta, coefficients, width);
}
