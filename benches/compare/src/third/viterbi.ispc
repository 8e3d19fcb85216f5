// Two rows of metrics take turns, in place of the first barrier.
typedef unsigned int8 u8;
#define STATES 64
#define STEPS 256
#define UNREACHED (1 << 20)

task void viterbi_frame(const uniform u8 symbols[], uniform u8 bits[]) {
    uniform int metrics[2][STATES], sent[2][2 * STATES];
    uniform u8 decisions[STEPS * STATES];
    uniform int frame = taskIndex * STEPS;
    foreach (held = 0 ... 2 * STATES) {
        sent[0][held] = (popcnt(held & 0x4f) & 1) * 255;
        sent[1][held] = (popcnt(held & 0x6d) & 1) * 255;
    }
    foreach (state = 0 ... STATES) metrics[0][state] = state == 0 ? 0 : UNREACHED;
    for (uniform int step = 0; step < STEPS; step++) {
        uniform int from = step & 1, to = 1 - (step & 1);
        uniform int first = symbols[2 * (frame + step)], second = symbols[2 * (frame + step) + 1];
        foreach (state = 0 ... STATES) {
            int low = metrics[from][state >> 1] + (first ^ sent[0][state]) + (second ^ sent[1][state]);
            int high = metrics[from][(state >> 1) + STATES / 2] + (first ^ sent[0][state + STATES]) + (second ^ sent[1][state + STATES]);
            metrics[to][state] = min(low, high);
            decisions[step * STATES + state] = high < low ? 1 : 0;
        }
    }
    uniform int at = 0;
    for (uniform int step = STEPS - 1; step >= 0; step--) {
        bits[frame + step] = at & 1;
        at = (at >> 1) + (uniform int)decisions[step * STATES + at] * (STATES / 2);
    }
}
export void viterbi(const uniform u8 symbols[], uniform u8 bits[], uniform int frames) {
    launch[frames] viterbi_frame(symbols, bits);
}
