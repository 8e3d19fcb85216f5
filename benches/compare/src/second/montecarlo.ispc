typedef unsigned int32 u32;
typedef unsigned int64 u64;

static inline float pcg(u64 &state, u64 stream) {
    u64 old = state;
    state = old * 6364136223846793005ull + stream;
    u32 bits = (u32)(((old >> 18) ^ old) >> 27), turn = (u32)(old >> 59);
    bits = bits >> turn | bits << (-turn & 31);
    return (int)(bits >> 8) * (1.f / 16777216.f);
}

task void montecarlo_part(uniform u32 hits[], uniform int darts) {
    foreach (id = taskIndex * 256 ... taskIndex * 256 + 256) {
        u64 state = (u64)id * 0x9E3779B97F4A7C15ull, stream = 2 * (u64)id + 1;
        u32 inside = 0;
        for (uniform int i = 0; i < darts; i++) {
            float x = pcg(state, stream);
            float y = pcg(state, stream);
            if (x * x + y * y < 1.f) inside += 1;
        }
        hits[id] = inside;
    }
}
export void montecarlo(uniform u32 hits[], uniform int darts) { launch[128] montecarlo_part(hits, darts); }
