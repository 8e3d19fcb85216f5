task void backproject_row(const uniform float sinogram[], const uniform float cosines[], const uniform float sines[], uniform float image[], uniform int side, uniform int bins, uniform int views) {
    uniform int y = taskIndex;
    uniform float py = y - side / 2;
    foreach (x = 0 ... side) {
        float px = x - side / 2, sum = 0.f;
        for (uniform int view = 0; view < views; view++) {
            float t = px * cosines[view] + (py * sines[view] + bins / 2);
            int bin = (int)floor(t);
            if (bin >= 0 && bin < bins - 1) {
                int at = view * bins + bin;
                float way = t - bin;
                sum += sinogram[at] * (1.f - way) + sinogram[at + 1] * way;
            }
        }
        image[y * side + x] = sum * 3.14159265f / views;
    }
}
export void backproject(const uniform float sinogram[], const uniform float cosines[], const uniform float sines[], uniform float image[], uniform int side, uniform int bins, uniform int views) {
    launch[side] backproject_row(sinogram, cosines, sines, image, side, bins, views);
}
