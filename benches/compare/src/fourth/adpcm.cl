#define BYTES 256
#define HEADER 4
#define SAMPLES (1 + 2 * (BYTES - HEADER))
constant int MOVES[8] = {-1, -1, -1, -1, 2, 4, 6, 8};
constant int STEPS[89] = {
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97, 107, 118,
    130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449, 494, 544, 598, 658, 724, 796, 876, 963, 1060,
    1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484,
    7132, 7845, 8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767};

static inline short decode(uchar code, int *sample, int *index) {
    int step = STEPS[*index], change = step >> 3;
    if (code & 4) change += step;
    if (code & 2) change += step >> 1;
    if (code & 1) change += step >> 2;
    if (code & 8) change = -change;
    *sample = clamp(*sample + change, -32768, 32767);
    *index = clamp(*index + MOVES[code & 7], 0, 88);
    return *sample;
}

kernel void adpcm(global const uchar *restrict coded, global short *restrict samples, int blocks) {
    int block = get_global_id(0);
    if (block >= blocks) return;
    int from = block * BYTES, to = block * SAMPLES;
    int sample = (short)(coded[from] | coded[from + 1] << 8);
    int index = min((int)coded[from + 2], 88);
    samples[to] = sample;
    for (int i = 0; i < BYTES - HEADER; i++) {
        uchar byte = coded[from + HEADER + i];
        samples[to + 2 * i + 1] = decode(byte & 15, &sample, &index);
        samples[to + 2 * i + 2] = decode(byte >> 4, &sample, &index);
    }
}
