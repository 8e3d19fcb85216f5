static inline float pcg(ulong *state, ulong stream) {
    ulong old = *state;
    *state = old * 6364136223846793005UL + stream;
    uint bits = ((old >> 18) ^ old) >> 27, turn = old >> 59;
    bits = bits >> turn | bits << (-turn & 31);
    return (bits >> 8) * (1.f / 16777216.f);
}

kernel void montecarlo(global uint *hits, uint darts) {
    ulong id = get_global_id(0), state = id * 0x9E3779B97F4A7C15UL, stream = 2 * id + 1;
    uint inside = 0;
    for (uint i = 0; i < darts; i++) {
        float x = pcg(&state, stream);
        float y = pcg(&state, stream);
        if (x * x + y * y < 1.f) inside += 1;
    }
    hits[id] = inside;
}
