kernel void backproject(global const float *restrict sinogram, global const float *restrict cosines, global const float *restrict sines,
                        global float *restrict image, int side, int bins, int views) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= side || y >= side) return;
    float px = x - side / 2, py = y - side / 2;
    float sum = 0.f;
    for (int view = 0; view < views; view++) {
        float t = px * cosines[view] + py * sines[view] + bins / 2;
        int bin = (int)floor(t);
        if (bin >= 0 && bin < bins - 1) {
            int at = view * bins + bin;
            float way = t - bin;
            sum += sinogram[at] * (1.f - way) + sinogram[at + 1] * way;
        }
    }
    image[y * side + x] = sum * M_PI_F / views;
}
