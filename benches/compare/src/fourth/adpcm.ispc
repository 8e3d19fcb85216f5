// Codes are gathered a word at a time, since no instruction gathers bytes.
#define WORDS 64
#define SAMPLES (1 + 8 * (WORDS - 1))
static const uniform int STEPS[89] = {
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97, 107, 118,
    130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449, 494, 544, 598, 658, 724, 796, 876, 963, 1060,
    1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484,
    7132, 7845, 8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767};

static inline int16 decode(int code, int &sample, int &index) {
    int step = STEPS[index];
    int change = step >> 3;
    if (code & 4) change += step;
    if (code & 2) change += step >> 1;
    if (code & 1) change += step >> 2;
    if (code & 8) change = -change;
    sample = clamp(sample + change, -32768, 32767);
    index = clamp(index + ((code & 4) ? 2 * (code & 3) + 2 : -1), 0, 88);
    return sample;
}

task void adpcm_part(const uniform int coded[], uniform int16 samples[], uniform int blocks) {
    foreach (block = taskIndex * 64 ... min((uniform int)taskIndex * 64 + 64, blocks)) {
        int header = coded[block * WORDS], to = block * SAMPLES;
        int sample = (int16)header, index = min((header >> 16) & 255, 88);
        samples[to] = sample;
        for (uniform int i = 0; i < WORDS - 1; i++) {
            int word = coded[block * WORDS + 1 + i];
            for (uniform int k = 0; k < 8; k++) samples[to + 8 * i + k + 1] = decode(word >> (4 * k), sample, index);
        }
    }
}
export void adpcm(const uniform int coded[], uniform int16 samples[], uniform int blocks) {
    launch[(blocks + 63) / 64] adpcm_part(coded, samples, blocks);
}
