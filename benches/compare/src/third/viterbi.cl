#define STATES 64
#define STEPS 256
#define UNREACHED (1 << 20)

static inline uchar2 encode(int bits) { return (uchar2)(popcount(bits & 0x4f) % 2 * 255, popcount(bits & 0x6d) % 2 * 255); }
static inline uint mismatch(uchar2 received, uchar2 sent) { return (received.x ^ sent.x) + (received.y ^ sent.y); }

kernel void viterbi(global const uchar2 *restrict symbols, global uchar *restrict bits, int frames) {
    local uint metrics[STATES];
    local uchar decisions[STEPS * STATES];
    uint state = get_local_id(0), frame = get_group_id(0) * STEPS;
    uchar2 sent_low = encode(state), sent_high = encode(state + STATES);
    metrics[state] = state == 0 ? 0 : UNREACHED;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 0; step < STEPS; step++) {
        uchar2 received = symbols[frame + step];
        uint low = metrics[state / 2] + mismatch(received, sent_low);
        uint high = metrics[state / 2 + STATES / 2] + mismatch(received, sent_high);
        barrier(CLK_LOCAL_MEM_FENCE);
        metrics[state] = min(low, high);
        decisions[step * STATES + state] = high < low;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (state == 0) {
        uint at = 0;
        for (int step = STEPS - 1; step >= 0; step--) {
            bits[frame + step] = at % 2;
            at = at / 2 + decisions[step * STATES + at] * (STATES / 2);
        }
    }
}
